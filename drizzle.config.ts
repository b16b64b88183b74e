import { defineConfig } from "drizzle-kit";

// One store at a time: `npm run migrations` runs drizzle-kit for each.
const store = process.env.STORE === "postgres" ? "postgres" : "sqlite";

export default defineConfig({
  dialect: store === "postgres" ? "postgresql" : "sqlite",
  schema: `./packages/store-${store}/src/schema.ts`,
  out: `./packages/store-${store}/migrations`,
});
