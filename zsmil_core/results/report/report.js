const MOST_ROWS = 2500;
const rows = summary.rows;
const sureness = (row) => (row.error ? 2 : Math.max(...row.p));
const remarks = (row) =>
  row.error
    ? "failed"
    : [...row.doubts, row.was && `was ${row.was}`, row.sampledFrom && "sample", row.notes.length && "see note"]
        .filter((remark) => remark)
        .join("; ");
const byText = new Intl.Collator(undefined, { numeric: true }).compare;
const urgency = (row) => (row.error ? 1 : row.doubts.length ? 0 : 2);
const COLUMNS = [
  { name: "Slide", text: (row) => row.name || row.id },
  { name: "Call", text: (row) => row.call || "" },
  { name: "Probability", text: (row) => (row.error ? "" : chance(sureness(row))), order: (a, b) => sureness(a) - sureness(b) },
  { name: "Label", text: (row) => [row.label, row.trained && "(trained\u00a0on)"].filter((part) => part).join(" ") },
  { name: "Review", text: remarks, order: (a, b) => urgency(a) - urgency(b) || sureness(a) - sureness(b) },
];
const GROUPS = [
  ["All", () => true],
  ["To review", (row) => row.doubts?.length],
  ...summary.classes.map((name) => [`Called ${name}`, (row) => row.call === name]),
  ["Changed", (row) => row.was],
  ["Failed", (row) => row.error],
  ["Unlabelled", (row) => !row.label && !row.trained],
];
const sorting = { column: COLUMNS.at(-1), sign: 1 };

function fillTable() {
  const words = $("filter").value.trim().toLowerCase();
  const matches = (row) => [row.id, row.name, row.label, row.patient, row.call].join("\n").toLowerCase().includes(words);
  const { column, sign } = sorting;
  const order = column.order || ((a, b) => byText(column.text(a), column.text(b)));
  const kept = rows.filter(GROUPS[$("show").selectedIndex][1]).filter(matches).sort((a, b) => sign * order(a, b));
  $("table").tBodies[0].replaceChildren(...kept.slice(0, MOST_ROWS).map(tableRow));
  COLUMNS.forEach((one, at) => {
    $("table").tHead.rows[0].cells[at].ariaSort = one !== column ? "none" : sign > 0 ? "ascending" : "descending";
  });
  const more = kept.length > MOST_ROWS ? ` The first ${MOST_ROWS} are listed; filter to see others.` : "";
  $("shown").textContent = `${kept.length.toLocaleString("en")} of ${counted(rows.length, "slide")}.${more}`;
  return kept;
}

function tableRow(row) {
  const line = el("tr", { tabIndex: 0 }, ...COLUMNS.map((column) => el("td", {}, column.text(row))));
  line.className = row.error ? "failed" : row.doubts.length ? "doubt" : "";
  line.classList.toggle("chosen", row === shown?.row);
  const choose = () => {
    document.querySelector("tr.chosen")?.classList.remove("chosen");
    line.classList.add("chosen");
    showSlide(row);
  };
  line.onclick = () => {
    choose();
    if (matchMedia("(max-width: 900px)").matches) $("viewer").scrollIntoView();
  };
  line.onkeydown = (event) => {
    const next = { ArrowDown: line.nextSibling, ArrowUp: line.previousSibling, Enter: line }[event.key];
    if (!next) return;
    event.preventDefault();
    next.focus();
    next.click();
  };
  return line;
}

function confusion({ title, counts }) {
  const header = el("tr", {}, el("td"), ...summary.classes.map((name) => el("th", {}, `Called ${name}`)));
  const lines = counts.map((line, at) =>
    el("tr", {}, el("th", {}, `Labelled ${summary.classes[at]}`), ...line.map((count, other) =>
      el("td", { className: !count ? "" : other === at ? "right" : "doubt" }, String(count)),
    )),
  );
  return el("table", {}, el("caption", {}, title), header, ...lines);
}

function fillList(id, lines, ifNone) {
  $(id).append(lines.length ? el("ul", {}, ...lines.map((line) => el("li", {}, line))) : el("p", { className: "quiet" }, ifNone));
}

document.title = $("title").textContent = `${summary.task}: ${counted(rows.length, "slide")}`;
$("head").textContent = `Head: ${summary.head}.`;
for (const [name, belongs] of GROUPS) {
  const count = rows.filter(belongs).length;
  $("show").append(el("option", {}, `${name} (${count})`));
  if (name.startsWith("Called") || name === "To review" || (count && ["Changed", "Failed"].includes(name))) {
    $("counts").append(el("div", {}, el("strong", {}, count.toLocaleString("en")), name));
  }
}
$("trust").append(...summary.trust.map((line) => el("p", {}, line.replaceAll("`", ""))));
$("confusions").append(...summary.confusions.map(confusion));
$("table").tHead.append(
  el("tr", {}, ...COLUMNS.map((column) => {
    const onclick = () => {
      Object.assign(sorting, { column, sign: sorting.column === column ? -sorting.sign : 1 });
      fillTable();
    };
    return el("th", {}, el("button", { type: "button", onclick }, column.name));
  })),
);
$("filter").oninput = $("show").onchange = fillTable;
const changes = rows.filter((row) => row.was).map((row) => `${row.name || row.id}: ${row.was} → ${row.call}`);
fillList("changes", changes, summary.hasEarlier ? "None." : "There are no earlier results of this task in this folder.");
fillList("failures", rows.filter((row) => row.error).map((row) => `${row.name || row.id}: ${row.error}`), "None.");
$("methods").textContent = summary.methods;
for (const [name, prompts] of [...Object.entries(summary.prompts), ["the background", summary.background]]) {
  const list = el("ul", {}, ...prompts.map((prompt) => el("li", {}, prompt)));
  if (prompts.length) $("prompts").append(el("details", {}, el("summary", {}, `Prompts for ${name}`), list));
}
const [first] = fillTable();
$("table").tBodies[0].rows[0].classList.add("chosen");
showSlide(first);
