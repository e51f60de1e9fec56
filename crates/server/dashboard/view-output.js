// The end of what one of a job's tasks has written: `#output/JOB?instance=0&attempt=0&stream=stdout`.

import { pauseControl } from "./controls.js";
import { el } from "./dom.js";
import { formatBytes } from "./format.js";
import { agentLink, facts, jobLink, link, section, small } from "./parts.js";

const TAIL_BYTES = 32 * 1024;

export const output = {
  tab: "jobs",
  title: (page) => `${streamOf(page)} of ${page.key}`,
  controls: [pauseControl],
  parent: (page) => ({ route: { name: "jobs", key: page.key }, text: "Go to the job" }),
  load(api, page) {
    const { instance, attempt } = page.params;
    const query = { instance, attempt, stream: streamOf(page), tail_bytes: TAIL_BYTES };
    return api.get(`jobs/${encodeURIComponent(page.key)}/logs`, query);
  },
  draw(log, page) {
    const { instance, attempt } = log;
    const stream = streamOf(page) === "stdout" ? "stderr" : "stdout";
    const text = decode(log.base64);
    return section(null,
      facts({
        "Job": jobLink(page.key),
        "Instance": `${instance}, attempt ${attempt}${log.has_ended ? ", ended" : ""}`,
        "Agent": agentLink(log.hostname),
        "Size": formatBytes(log.size),
        "See also": link({ name: "output", key: page.key, params: { instance, attempt, stream } }, stream),
      }),
      small(log.offset > 0 && `This is the last ${formatBytes(log.size - log.offset)}. \`haggle job logs\` prints the rest.`),
      text
        ? el("div.output", { id: "output", role: "region", ariaLabel: "Output", tabIndex: 0 }, el("pre", null, text))
        : el("p.faint", null, "The task has written nothing here."));
  },
};

function streamOf(page) {
  return page.params.stream === "stderr" ? "stderr" : "stdout";
}

/** The text in `base64`, without a terminal's colour codes. Bytes that are not UTF-8 become U+FFFD. */
function decode(base64) {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  return new TextDecoder().decode(bytes).replace(/\x1b\[[0-9;]*m/g, "");
}
