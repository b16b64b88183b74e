// Makes inputs from the catalogue's JSON Schemas, so that a test covers each later operation too.

/** Every operation that a handler offers, with the schema of its input. */
export async function offeredBy(handler, token) {
  const answer = await handler(
    new Request("http://127.0.0.1/openapi.json", { headers: { authorization: `Bearer ${token}` } }),
  );
  const { paths, components } = await answer.json();
  const inlined = (schema) =>
    JSON.parse(JSON.stringify(schema), (_, part) =>
      part?.$ref ? inlined(components.schemas[part.$ref.split("/").at(-1)]) : part,
    );
  return Object.entries(paths)
    .filter(([path]) => path.startsWith("/operations/"))
    .map(([, { post }]) => ({
      name: post.operationId,
      isQuery: post.parameters.some(({ $ref }) => $ref.endsWith("/at")),
      input: inlined(post.requestBody.content["application/json"].schema),
    }));
}

export const variantsOf = (schema) =>
  (schema.anyOf ?? schema.oneOf)?.flatMap(variantsOf) ??
  [schema.type]
    .flat()
    .filter((type) => type !== "null")
    .map((type) => ({ ...schema, type }));

/**
 * A value that fits a schema. `choose.leaf(name, schema)` gives what has no parts, `choose.has(name)`
 * says whether to give an optional field, and `choose.one(list)` picks.
 */
export function valueFor(schema, choose, name = "") {
  const own = choose.one(variantsOf(schema)) ?? {};
  if (own.const !== undefined) return own.const;
  if (own.enum) return choose.one(own.enum);
  if (own.type === "array") return [valueFor(own.items ?? {}, choose, name)];
  if (!own.properties) return choose.leaf(name, own);
  const given = Object.entries(own.properties).filter(
    ([field]) => own.required?.includes(field) || choose.has(field),
  );
  return Object.fromEntries(given.map(([field, part]) => [field, valueFor(part, choose, field)]));
}
