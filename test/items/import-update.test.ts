import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { stores } from "../support/stores.ts";
import { workOn } from "../support/work.ts";

const ids = ["a", "b", "c"];
const edits = fc.array(
  fc.record({
    side: fc.constantFrom("here", "file", "file", "import"),
    id: fc.constantFrom(...ids),
    part: fc.constantFrom("title", "description", "status", "note", "label", "comment"),
  }),
  { minLength: 25, maxLength: 25 },
);

const lineOf = (id, { title, description, status, note, labels, comments, at }) => ({
  ...{ id, title, description, status, labels, data: { note }, updatedAt: at, origin: {} },
  blockedBy: id === "c" ? ["a"] : [],
  evidence: comments.map((text) => ({ text })),
});

describe.each(stores)("an import that updates, on $name", (store) => {
  test("takes the file's newer changes, keeps those made here, and reports each conflict", async () => {
    const { engine, clock, inMs } = await workOn(store);
    const outcomes = new Set();
    for (const [run, history] of fc.sample(edits, { seed: 18, numRuns: 20 }).entries()) {
      const { items } = engine.scope({ namespace: `n${run}` });
      const first = {
        title: "T",
        description: "D",
        status: "open",
        note: "N",
        labels: [],
        comments: [],
        at: inMs(0),
      };
      const [file, here, base] = [0, 1, 2].map(() =>
        Object.fromEntries(ids.map((id) => [id, structuredClone(first)])),
      );
      const [editedAt, open] = [{}, {}];
      const importing = () =>
        items.import(
          ids.map((id) => lineOf(id, file[id])),
          { update: true },
        );
      await importing();

      for (const [step, { side, id, part }] of [...history, { side: "import" }].entries()) {
        clock.advance(1000);
        if (side !== "import") {
          const [own, value] = [(side === "here" ? here : file)[id], `${side}-${step}`];
          if (part === "status") own.status = own.status === "open" ? "completed" : "open";
          else if (part === "label" || part === "comment") own[`${part}s`].push(value);
          else own[part] = value;
          if (side === "file" || part !== "comment") own.at = inMs(0);
          if (side === "file") continue;
          editedAt[id + part] = inMs(0);
          const patches = { note: { mergeData: { note: value } }, label: { addLabels: [value] } };
          if (part === "comment") await items.comment(id, value);
          else if (part !== "status")
            await items.update(id, {
              ...(patches[part] ?? { [part]: value }),
              includeFinished: true,
            });
          else await (own.status === "open" ? items.reopen(id) : items.close(id, { force: true }));
          continue;
        }

        const expected = [];
        for (const id of ids) {
          const [ours, theirs, old] = [here[id], file[id], base[id]];
          const apart = ["title", "description", "status", "note"].filter(
            (name) => ours[name] !== theirs[name],
          );
          const lacking = (name) => theirs[name].filter((one) => !ours[name].includes(one));
          const changed = apart.filter((name) => theirs[name] !== old[name]);
          const both = changed.filter((name) => ours[name] !== old[name]);
          // A conflict that was left stays until the file changes that field again.
          const left = both.filter(
            (name) => editedAt[id + name] > theirs.at || open[id + name] === theirs[name],
          );
          if (left.length > 0) expected.push([id, "left"]);
          if (both.length > left.length) expected.push([id, "replaced"]);
          for (const name of changed) if (!left.includes(name)) ours[name] = theirs[name];
          for (const name of ["labels", "comments"]) ours[name].push(...lacking(name));
          base[id] = structuredClone(theirs);
          for (const name of Object.keys(first)) delete open[id + name];
          for (const name of left) [base[id][name], open[id + name]] = [old[name], theirs[name]];
        }
        const { conflicts } = await importing();
        expect(conflicts.map(({ id, outcome }) => [id, outcome]).sort()).toEqual(expected);
        for (const [, outcome] of expected) outcomes.add(outcome);
        for (const id of ids) {
          const { title, description, status, note, labels, comments } = here[id];
          expect(await items.get(id)).toMatchObject({
            title,
            description,
            status,
            data: { note },
            labels: labels.toSorted(),
          });
          expect((await items.evidence(id)).rows.map(({ text }) => text)).toEqual(comments);
        }
        expect((await items.get("c")).waitingOn.blockers).toBe(Number(here.a.status === "open"));
        const head = await engine.head();
        await importing();
        expect(await engine.head()).toBe(head);
      }
    }
    expect([...outcomes].sort()).toEqual(["left", "replaced"]);
    expect((await engine.verify()).differences).toEqual([]);
  });

  test("follows the file's edges, but not against a change made here", async () => {
    const { items, edges, clock } = await workOn(store);
    const importing = (blockedBy, ...more) =>
      items.import(
        [
          ...["a", "b", "c", ...more].map((id) => ({ id, title: id })),
          { id: "z", title: "Z", blockedBy },
        ],
        { update: true },
      );
    const blockers = async () =>
      (await edges.list({ to: "z" })).rows.map(({ from }) => from).sort();
    await importing(["a"]);
    clock.advance(1);
    await edges.link({ kind: "blocks", from: "c", to: "z" });
    expect((await importing(["b", "late"])).updated).toMatchObject([
      { id: "z", fields: ["edges"] },
    ]);
    expect(await blockers()).toEqual(["b", "c"]);
    await edges.unlink({ kind: "blocks", from: "b", to: "z" });
    await importing(["b", "late"], "late");
    expect(await blockers()).toEqual(["c", "late"]);

    await items.update("z", { title: "Ours" });
    await items.import([{ id: "z", title: "Z", blockedBy: ["b", "late"] }], { overwrite: true });
    expect(await blockers()).toEqual(["b", "c", "late"]);
    expect((await items.get("z")).title).toBe("Z");
  });

  test("leaves what is claimed here or lacks a confirmation, and ends a claim that it made itself", async () => {
    const { items, lease } = await workOn(store);
    const plan = [
      { id: "ours", title: "A" },
      { id: "theirs", title: "B", status: "in_progress" },
      { id: "checked", title: "C", completion: "host" },
    ];
    await items.import(plan);
    await lease("ours");
    expect(
      await items.import(
        plan.map((item) => ({ ...item, status: "completed" })),
        { update: true },
      ),
    ).toMatchObject({
      updated: [{ id: "theirs", fields: ["status"] }],
      conflicts: [
        { id: "ours", reason: "it is claimed by agent:a" },
        { id: "checked", reason: "it needs a confirmation" },
      ],
    });
    expect(await items.get("theirs")).toMatchObject({ status: "completed", lease: null });
  });
});
