// Each view names the routes that it needs, and draws their answers.

import { clock, colour, count, deed, el, funnel, key, link, mentions, number, paged, plot, section, small, table, value } from "./parts.js";

const path = (name) => encodeURIComponent(name);
const short = (digest) => el("code", { title: digest }, digest.slice(0, 12));
const amount = (name, value) => (name === "mem" || name === "disk" ? `${number(Math.round(value / 102.4) / 10)} GiB` : number(value));
const tone = (state) => el(`span.${{ running: "good", finished: "good", failed: "bad", lost: "bad" }[state] ?? "plain"}`, null, state);
const quarantine = (it) => el("p.bad", null, `${it.policy} is in quarantine, and the ${it.stage} stage ${it.fell_back ? "went back to its earlier policies" : "fails closed"}: ${it.fault}`);
const unapplied = (error) => el("p.bad", null, `Not applied: ${error}`);

const overview = {
  routes: () => ["status", "timeline", "policies/history", "jobs", "frameworks"],
  draw([status, timeline, history, jobs, frameworks]) {
    const sum = (name) => jobs.reduce((all, job) => all + job.counts[name], 0);
    const tile = (value, label) => section(null, el("b", null, number(value)), el("span.faint", null, label));
    const waiting = jobs.filter((job) => job.counts.waiting).slice(0, 8);
    return [
      status.quarantined.map(quarantine), status.config_errors.map(unapplied), status.warnings.map((it) => el("p.bad", null, it)), status.paused && el("p.bad", null, "Launching is paused."),
      el("div.tiles", null, tile(sum("running"), "tasks running"), tile(sum("waiting"), "tasks waiting"), tile(jobs.length, "jobs and drivers"), tile(frameworks.length, "gateway frameworks")),
      section("Offers by outcome", plot(timeline, history)),
      section("Waiting", table(["Job", "Waiting", "Commonest reason"], waiting.map((job) => [link("jobs", job.name, job.name), job.counts.waiting, job.why[0]?.message]), "Nothing waits.")),
    ];
  },
};

function usage(name, shares = []) {
  const sum = (field) => shares.reduce((all, share) => all + share[field], 0);
  if (!sum("total")) return el("span.faint", null, "none");
  const part = (role, value, kind) => value > 0 && el(`i.${kind}`, { style: { ...colour(role), "flex-grow": value / sum("total") }, title: `${role}: ${amount(name, value)} ${kind}` });
  const reserved = shares.filter((share) => share.role !== "*").map((share) => `; ${amount(name, share.total)} for ${share.role}`);
  return [
    el("div.bar", null, shares.map(({ role, total, used }) => [part(role, used, "used"), part(role, total - used, "free")])),
    small(`${amount(name, sum("total") - sum("used"))} of ${amount(name, sum("total"))} free${reserved.join("")}`),
  ];
}

const agents = {
  filter: "host, attribute or role",
  routes: () => ["agents"],
  draw([all], state) {
    const roles = (agent) => Object.values(agent.resources).flat().map((share) => share.role);
    const attributes = (agent) => Object.entries(agent.attributes).map(([name, it]) => `${name}:${value(it)}`);
    const names = ["cpus", "mem", "disk", "gpus"].filter((name) => all.some((agent) => agent.resources[name]));
    return section(null, key([...new Set(all.flatMap(roles))].sort().slice(0, 20)), small("Solid is in use, and pale is free."), paged(state, all, {
      text: (agent) => [agent.hostname, ...attributes(agent), ...roles(agent)].join(" "),
      headings: ["Agent", ...names],
      row: (agent) => [[agent.hostname, !agent.active && el("span.bad", null, " inactive"), small(attributes(agent).join(" "))], ...names.map((name) => usage(name, agent.resources[name]))],
      empty: "The master has no agents.",
    }));
  },
};

const jobs = {
  filter: "name, kind or state",
  routes: () => ["jobs"],
  draw: ([all], state) => section(null, paged(state, all, {
    text: (job) => `${job.name} ${job.task_name} ${job.kind} ${job.state}`,
    headings: ["Job", "State", "Running", "Waiting", "Commonest reason"],
    row: (job) => [[link("jobs", job.name, job.name), small(job.kind !== "job" && job.task_name)], tone(job.state), `${job.counts.running}/${job.instances}`, job.counts.waiting + job.counts.retrying, job.why[0]?.message],
    empty: "There are no jobs.",
  })),
  detail: {
    routes: (name) => [`jobs/${path(name)}`, `jobs/${path(name)}/why`],
    draw: ([job, why], state) => [
      el("p", null, tone(job.state), `, ${job.counts.running} of ${job.instances} running. Each task needs ${job.needs.map((it) => `${it.name}:${it.volume ?? value(it.amount)}`).join(" ")}.`),
      section("Why", funnel(why)),
      section("Attempts", paged(state, job.attempts, {
        headings: ["Instance", "State", "Agent", "Launched", "Message"],
        row: (it) => [`${it.instance}, try ${it.attempt + 1}`, tone(it.state), it.sandbox ? el("a", { href: it.sandbox, rel: "noreferrer" }, it.hostname) : it.hostname, clock(it.launched), it.message],
        empty: "None yet.",
      })),
    ],
  },
};

const frameworks = {
  filter: "name or role",
  routes: () => ["frameworks"],
  draw([all], state) {
    const held = (it, name) => amount(name, it.used[name]) + (it.caps[name] === null ? "" : ` of ${amount(name, it.caps[name])}`);
    const presence = (it) => (it.teardown ? el("span.bad", null, `gone; torn down at ${clock(it.teardown)} unless another scheduler has it`) : it.trouble ? el("span.bad", null, it.trouble) : el("span.good", null, "connected"));
    return section(null, paged(state, all, {
      text: (it) => `${it.name} ${it.roles.join(" ")}`,
      headings: ["Framework", "Rule", "Tasks", "cpus", "mem", "Offers", "State"],
      row: (it) => [[link("frameworks", it.id, it.name || it.id), small(`${it.protocol}, role ${it.roles.join(", ")}`)], it.rule ?? "none", it.tasks, held(it, "cpus"), held(it, "mem"), it.offers, presence(it)],
      empty: "No framework is behind the gateway.",
    }));
  },
  detail: {
    routes: (id) => [`frameworks/${path(id)}/why`, "frameworks"],
    draw: ([why, all], state) => section(`What ${all.find((it) => it.id === state.key)?.name || "it"} sees`, funnel(why)),
  },
};

const decisions = {
  filter: "agent, job or reason",
  choices: ["launched", "declined", "shown", "converted"],
  pausable: true,
  routes: () => ["decisions"],
  draw: ([all], state) => section(null, paged(state, all.filter((it) => !state.choice || it.outcome === state.choice), {
    text: (it) => `${it.hostname} ${it.role} ${it.detail}`,
    headings: ["Time", "Agent", "Outcome", "Refused", "Detail"],
    row: (it) => [clock(it.time), [it.hostname, small(it.role && `role ${it.role}`)], el(`span.${it.outcome === "declined" ? "plain" : "good"}`, null, it.outcome), it.refuse_seconds !== null && `${it.refuse_seconds} s`, it.detail],
    empty: "No decisions. Offers come only while work waits.",
  })),
};

const policies = {
  routes: () => ["policies", "policies/history"],
  draw([list, history], state) {
    const action = (label, stage, route) => el("button", { id: `${route}-${stage}`, onclick: () => confirm(`${label} the ${stage} stage?`) && state.post(`policies/${stage}/${route}`) }, label);
    const name = (it) => [it.name, it.quarantined && el("span.bad", null, " in quarantine"), small(Object.keys(it.settings).length && JSON.stringify(it.settings))];
    const row = (it) => [name(it), [short(it.digest), small(it.version)], it.cost.rounds ? `${number(Math.round(it.cost.fuel / it.cost.rounds))} fuel a round` : "not run", it.cost.faults ? el("span.bad", null, number(it.cost.faults), small(it.cost.last_fault)) : 0];
    const shadow = (it) => [
      el("p", null, el("b", null, "In the shadow: "), it.policies.map((policy) => [policy.name, " ", short(policy.digest), " "]),
        small(`${number(it.changed)} of ${count(it.decisions, "decision")} would change. Fuel: ${number(it.shadow_fuel)}, against ${number(it.live_fuel)} live.`)),
      Object.entries(it.faults).slice(0, 3).map(([fault, times]) => el("p.bad", null, `${fault} (${count(times, "time")})`)),
      table(["Time", "Agent", "Live", "Shadow"], it.examples.slice(-4).reverse().map((each) => [clock(each.time), each.hostname, each.before, each.after]), "No differences so far."),
    ];
    const stage = (it) => {
      const candidate = list.shadows.find((each) => each.stage === it);
      return section(it, table(["Policy", "Digest", "Cost", "Faults"], list.policies.filter((each) => each.stage === it).map(row), "Empty."),
        candidate && shadow(candidate), el("div.row", null, candidate && action("Promote", it, "promote"), list.rollbacks.includes(it) && action("Roll back", it, "rollback")));
    };
    const change = (it) => [new Date(it.time).toLocaleString("en-GB"), it.who, deed(it), mentions(it)];
    return [list.quarantined.map(quarantine), list.config_errors.map(unapplied), list.stages.map(stage),
      section("History", table(["Time", "Who", "Change", "Now has"], history.slice(-15).reverse().map(change), "Nothing has changed."))];
  },
};

export const views = new Map(Object.entries({ overview, agents, jobs, frameworks, decisions, policies }));
