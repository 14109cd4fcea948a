import type { Ferry, OpenOptions } from "../../index.js";

/**
 * Returns the session's variables. Those that sandcastle offers come from .sandcastle/.env, which is a file of secrets. So one of them
 * goes along only as a key, of which the sandbox sees a placeholder, or if the provider's own `env` names it.
 */
export async function chooseVariables(offered: Record<string, string>, ferry: Ferry, options: OpenOptions): Promise<OpenOptions["env"]> {
  const chosen = { ...options.env };
  for (const name of Object.keys(chosen)) {
    chosen[name] ??= offered[name] ?? null;
  }
  const undecided = Object.entries(offered).filter(([name]) => !(name in chosen));
  if (undecided.length === 0) {
    return chosen;
  }

  const { keys } = await ferry.plan([], { ...options, noWorkspace: true, env: { ...offered, ...chosen } });
  for (const [name, value] of undecided) {
    if (keys.some((key) => key.startsWith(`${name}@`))) {
      chosen[name] = value;
    } else {
      ferry.notice(`sandcastle's variable ${name} stays at home; \`key: ["${name}@HOST"]\` lets the sandbox use it unseen, `
        + `and \`env: { ${name}: null }\` shows it`);
    }
  }
  return chosen;
}
