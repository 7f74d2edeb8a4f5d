// The model and the text layer both hold their thread. New calls and cancellations arrive only when they yield it.
//
// Work is counted in characters and not in time, so that the same calls make the same batches on any machine.
export const CHARACTERS_IN_A_TURN = 32_768;
const LEAST_STEP = 128; // what a step costs, however short its text

export const nextTurn = () => new Promise((resolve) => setTimeout(resolve));

/** Return a function that a call awaits before each step, with the step's characters, to spread them over many turns. */
export function pacer(signal) {
  let spent = 0;
  let turn = Promise.resolve();
  return async (characters) => {
    const step = Math.max(characters, LEAST_STEP);
    spent += step;
    if (spent > CHARACTERS_IN_A_TURN) {
      spent = step;
      turn = turn.then(() => signal.aborted || nextTurn());
    }
    await turn;
    signal.throwIfAborted();
  };
}
