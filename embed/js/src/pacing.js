// The model and the text layer both hold their thread. New calls and cancellations arrive only when they yield it.
const STARTS_IN_A_TURN = 256;

export const nextTurn = () => new Promise((resolve) => setTimeout(resolve));

/** Return a function that a call awaits before it starts on each text or sentence, to spread them over many turns. */
export function pacer(signal) {
  let starts = 0;
  let turn = Promise.resolve();
  return async () => {
    if (++starts % STARTS_IN_A_TURN === 0) turn = turn.then(() => signal.aborted || nextTurn());
    await turn;
    signal.throwIfAborted();
  };
}
