import { defineRecords } from "foldwork";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { stores } from "../support/stores.ts";

const project = defineRecords({ name: "project", schema: z.object({}) });
const note = defineRecords({
  name: "note",
  schema: z.object({ text: z.string() }),
  belongsTo: project,
});

describe.each(stores)("records on $name", (store) => {
  async function setUp() {
    const engine = await (await store.site()).open({ records: [project, note] });
    return { engine, projects: engine.records(project), notes: engine.records(note) };
  }

  test("a reserved id is not given again, and can be used later", async () => {
    const { engine, projects, notes } = await setUp();
    const id = await projects.reserveId();
    expect(id).toBe("project-1");
    expect((await projects.create({})).id).toBe("project-2");
    expect((await projects.create({}, { id })).id).toBe("project-1");
    expect(await notes.reserveId({ parent: id })).toBe("note-1");
    await engine.rebuild();
    expect(await notes.peekId({ parent: id })).toBe("note-2");
  });

  test("one that moves in keeps its times, also through a rebuild", async () => {
    const { engine, projects } = await setUp();
    const [createdAt, updatedAt] = ["2020-01-01T00:00:00.000Z", "2021-01-01T00:00:00.000Z"];
    await projects.create({}, { id: "a", createdAt: new Date(createdAt) });
    await projects.createIfAbsent("b", {}, { createdAt, updatedAt });
    await expect(
      projects.create({}, { createdAt: updatedAt, updatedAt: createdAt }),
    ).rejects.toThrow("updatedAt");
    await engine.rebuild();
    expect((await projects.list()).rows).toMatchObject([
      { createdAt, updatedAt: createdAt },
      { createdAt, updatedAt },
    ]);
  });

  test("one that belongs to another family needs its owner, and keeps it from being removed", async () => {
    const { projects, notes } = await setUp();
    await expect(notes.create({ text: "a" })).rejects.toThrow("belongs to one project");
    await expect(notes.create({ text: "a" }, { parent: "p" })).rejects.toMatchObject({
      code: "not_found",
    });
    await projects.put("p", {});
    const { id } = await notes.create({ text: "a" }, { parent: "p" });
    await notes.patch(id, { text: "b" }, { parent: "p" });
    await expect(projects.remove("p")).rejects.toMatchObject({ code: "conflict" });
    await notes.remove(id, { parent: "p" });
    await projects.remove("p");
    expect(() => defineRecords({ name: "deep", schema: z.unknown(), belongsTo: note })).toThrow(
      "not unique",
    );
  });
});
