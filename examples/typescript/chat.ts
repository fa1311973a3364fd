import OpenAI from "openai";

const client = new OpenAI({
  baseURL: process.env.TURNKEEP_URL ?? "http://127.0.0.1:8765/v1",
  apiKey: process.env.TURNKEEP_API_KEY ?? "",
});

async function say(thread: string, content: string) {
  const stream = await client.chat.completions.create(
    { model: "turnkeep", user: "mei", messages: [{ role: "user", content }], stream: true },
    { headers: { "X-Thread-Id": thread } },
  );
  for await (const chunk of stream) process.stdout.write(chunk.choices[0]?.delta.content ?? "");
  console.log();
}

await say(crypto.randomUUID(), "I am allergic to peanuts.");
await say(crypto.randomUUID(), "What am I allergic to?");
