package seqport;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.sun.jna.Memory;
import com.sun.jna.Native;
import com.sun.jna.Pointer;
import java.util.ArrayList;
import java.util.List;
import seqport.SeqportException.Status;

/** The strings of one call, as UTF-8 in native memory, which lasts until this is closed. */
final class NativeStrings implements AutoCloseable {
  private final List<Memory> blocks = new ArrayList<>();

  /** Refuses a NUL, at which C would stop, and a lone surrogate, which Java would encode as "?". */
  Pointer copy(String name, String text) {
    if (text.indexOf('\0') >= 0) {
      throw new SeqportException(Status.INVALID_ARGUMENT, name + ": contains a NUL");
    }
    if (!UTF_8.newEncoder().canEncode(text)) {
      throw new SeqportException(Status.INVALID_ARGUMENT, name + ": contains a lone surrogate");
    }
    byte[] bytes = Native.toByteArray(text, UTF_8); // with its closing NUL
    Memory block = allocate(bytes.length);
    block.write(0, bytes, 0, bytes.length);
    return block;
  }

  Pointer copyAll(String name, List<String> texts) {
    if (texts.isEmpty()) {
      return null;
    }
    Memory array = allocate((long) texts.size() * Native.POINTER_SIZE);
    for (int i = 0; i < texts.size(); i++) {
      array.setPointer((long) i * Native.POINTER_SIZE, copy(name + " " + (i + 1), texts.get(i)));
    }
    return array;
  }

  private Memory allocate(long size) {
    var block = new Memory(size);
    blocks.add(block);
    return block;
  }

  @Override
  public void close() {
    blocks.forEach(Memory::close);
  }
}
