// Makes records, sorts them, and sends them through JSON and a regular expression.
let state = 1, total = 0;
const next = () => (state = (Math.imul(state, 1103515245) + 12345) >>> 0) >>> 8;
for (let round = Number(process.argv[2]); round > 0; round--) {
  const records = Array.from({ length: 2000 }, () => ({ key: next(), name: next().toString(36) }));
  records.sort((a, b) => a.key - b.key);
  for (const record of JSON.parse(JSON.stringify(records)))
    total = (total * 31 + record.name.replace(/[aeiou]/g, "").length + record.key) >>> 0;
}
console.log(total);
