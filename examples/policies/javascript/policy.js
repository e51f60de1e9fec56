// JavaScript has no SDK, so this implements the interfaces in wit/ directly.

const NOTHING = { parts: {}, attributes: [], resources: [], placements: false, scores: false, extensions: [] };
let minutes;

export const setup = {
  configure(settings) {
    ({ minutes = 10 } = JSON.parse(settings));
    if (!Number.isInteger(minutes) || minutes < 0) throw "`minutes` must be a whole number";
    return NOTHING;
  },
  putJob: () => NOTHING,
  putAgents() {},
  putKinds() {},
};

export const decline = {
  refuse({ waiters, requested }) {
    const barred = waiters.length > 0 && waiters.every(({ obstacles }) => obstacles.constraint);
    return requested ?? BigInt(barred ? minutes * 60_000 : 2_000);
  },
};
