const summary = data("summary");
const SIGNED = [[40, 70, 200], [245, 245, 245], [210, 20, 30]];
const LAYERS = [
  { name: "Heat", stops: summary.stops, ends: ["low", "high"], meaning: summary.colours },
  {
    name: "Attention",
    stops: summary.stops,
    ends: ["none", "most"],
    meaning: "Each tile's weight in the call, relative within this slide. Every slide has a red tile, lesion or not.",
  },
  ...summary.classes.map((name) => ({
    name: `Evidence for ${name}`,
    stops: SIGNED,
    ends: ["against", "for"],
    meaning: `How much each tile moved the call towards ${name} (red) or away from it (blue).`,
  })),
];
let shown = null;

function colour(stops, share) {
  const at = share * (stops.length - 1);
  const low = Math.min(Math.floor(at), stops.length - 2);
  return stops[low].map((channel, index) => channel + (stops[low + 1][index] - channel) * (at - low));
}

async function loaded(source) {
  const image = el("img", { src: source });
  await image.decode();
  return image;
}

async function showSlide(row) {
  const mine = (shown = { row });
  $("name").textContent = row.name || row.id;
  $("about").replaceChildren(...about(row));
  const view = row.block == null ? null : data(`slide-${row.block}`);
  $("pictured").hidden = !view;
  if (!view) return;
  const [layers, thumbnail] = await Promise.all([loaded(view.grid.layers), view.thumbnail && loaded(view.thumbnail)]);
  if (shown !== mine) return;
  const context = el("canvas", { width: layers.width, height: layers.height }).getContext("2d");
  context.drawImage(layers, 0, 0);
  Object.assign(mine, { view, thumbnail, levels: context.getImageData(0, 0, layers.width, layers.height).data });
  for (const [id, sign] of [["for", 1], ["against", -1]]) {
    const figures = view.tiles.filter((tile) => Math.sign(tile.share) === sign).map((tile) =>
      tileFigure(tile.picture, `${(100 * Math.abs(tile.share)).toPrecision(2)}% of the evidence`, `at ${tile.at.join(", ")}`),
    );
    $(id).replaceChildren(...(figures.length ? figures : [el("p", { className: "quiet" }, "No tile.")]));
  }
  redraw();
}

function about(row) {
  if (row.error) return [el("p", { className: "failed" }, `Failed: ${row.error}`)];
  const shares = summary.classes.map((name, at) => [name, row.p[at]]).sort((a, b) => b[1] - a[1]);
  const facts = [
    row.label && `Labelled ${row.label}.`,
    row.trained && "The head was trained on this slide, so its call proves nothing.",
    row.sampledFrom
      ? `From a sample of ${row.tiles} of its ${counted(row.sampledFrom, "tile")}, which can miss a small lesion.`
      : `${counted(row.tiles, "tile")}.`,
    row.was && `It was ${row.was} before.`,
    row.block == null && "This report has no heatmap of it.",
  ];
  return [
    el("p", {}, el("strong", {}, row.call), `: ${shares.map(([name, p]) => `${name} ${chance(p)}`).join(", ")}`),
    row.doubts.length && el("p", { className: "doubt" }, `To review: ${row.doubts.join("; ")}.`),
    ...row.notes.map((note) => el("p", { className: "doubt" }, `Note: ${note}`)),
    el("p", { className: "quiet" }, facts.filter((fact) => fact).join(" ")),
  ].filter((line) => line);
}

const chance = (p) => (p > 0.99 ? ">99%" : p < 0.01 ? "<1%" : percent(p));

function redraw() {
  if (!shown?.view) return;
  const { view } = shown;
  const number = $("layer").selectedIndex;
  const layer = LAYERS[number];
  [$("low").textContent, $("high").textContent] = layer.ends;
  $("bar").style.background = `linear-gradient(to right, ${layer.stops.map((stop) => `rgb(${stop})`)})`;
  $("meaning").textContent = layer.meaning + (view.thumbnail ? "" : " The slide's picture is not at hand; see --slides.");
  const scale = 1000 / Math.max(view.frame[2], view.frame[3]);
  const [width, height] = view.frame.slice(2).map((length) => Math.max(1, Math.round(length * scale)));
  const fade = view.thumbnail ? $("fade").valueAsNumber : 1;
  Object.assign($("map"), { width, height });
  drawPanel($("map").getContext("2d"), 0, scale, { layer: number, fade, tissue: true });

  $("compared").hidden = !view.outlines;
  if (!view.outlines) return;
  const context = Object.assign($("figure"), { width: 2 * width + 20, height: height + 60 }).getContext("2d");
  context.fillStyle = "white";
  context.fillRect(0, 0, 2 * width + 20, height + 60);
  drawPanel(context, 0, scale, { outline: true });
  drawPanel(context, width + 20, scale, { layer: number, fade });
  const sample = shown.row.sampledFrom ? ` (a sample of ${shown.row.tiles} tiles)` : "";
  const { dice, area, attention } = view.outlines;
  context.fillStyle = "black";
  context.font = "32px sans-serif";
  context.fillText("A  Outline", 0, height + 42, width);
  context.fillText(`B  ${layer.name}${number ? "" : `, Dice ${dice.toFixed(2)}`}${sample}`, width + 20, height + 42, width);
  $("overlap").textContent =
    `Overlap of the hot tiles with the outline: Dice ${dice.toFixed(2)}${sample}. The outline holds ${percent(area)} of the ` +
    `tiles and ${percent(attention)} of the attention.${shown.row.trained ? " The head was trained on this slide." : ""}`;
}

/** Everything is drawn in the slide's own coordinates, so tiles cannot drift from the tissue. */
function drawPanel(context, left, scale, { layer, fade, tissue, outline }) {
  const { view, thumbnail } = shown;
  const [x, y, width, height] = view.frame;
  context.save();
  context.transform(scale, 0, 0, scale, left - x * scale, -y * scale);
  context.beginPath();
  context.rect(x, y, width, height);
  context.clip();
  context.fillStyle = "#f4f4f4";
  context.fill();
  if (thumbnail) {
    context.save();
    context.transform(...view.placing);
    context.drawImage(thumbnail, 0, 0, 1, 1);
    context.restore();
  }
  if (layer !== undefined) drawLayer(context, layer, fade);
  context.lineJoin = "round";
  context.beginPath();
  if (tissue && !shown.row.sampledFrom) traceTissue(context);
  for (const ring of outline ? view.outlines.rings : []) {
    ring.forEach((point, at) => (at ? context.lineTo(...point) : context.moveTo(...point)));
  }
  Object.assign(context, { strokeStyle: outline ? "#00a651" : "#222", lineWidth: (outline ? 6 : 1.5) / scale });
  context.stroke();
  context.restore();
  if (view.mpp) drawScaleBar(context, left, height * scale, (width * view.mpp) / 4, scale / view.mpp);
}

function drawLayer(context, number, fade) {
  const { x, y, cell, columns, rows } = shown.view.grid;
  const palette = Array.from({ length: summary.levels }, (_, at) => [
    ...colour(LAYERS[number].stops, at / (summary.levels - 1)),
    255 * fade,
  ]);
  const pixels = new ImageData(columns, rows);
  for (let at = 0; at < columns * rows; at++) {
    const level = shown.levels[4 * (number * columns * rows + at)];
    if (level) pixels.data.set(palette[Math.min(level, summary.levels) - 1], 4 * at);
  }
  const cells = el("canvas", { width: columns, height: rows });
  cells.getContext("2d").putImageData(pixels, 0, 0);
  context.imageSmoothingEnabled = false;
  context.drawImage(cells, x, y, columns * cell, rows * cell);
}

function traceTissue(context) {
  const { x, y, cell, columns, rows } = shown.view.grid;
  const has = (c, r) => c >= 0 && r >= 0 && c < columns && r < rows && shown.levels[4 * (r * columns + c)] > 0;
  for (let r = 0; r <= rows; r++) {
    for (let c = 0; c <= columns; c++) {
      for (const [across, down] of [[1, 0], [0, 1]]) {
        if (has(c, r) === has(c - down, r - across)) continue;
        context.moveTo(x + c * cell, y + r * cell);
        context.lineTo(x + (c + across) * cell, y + (r + down) * cell);
      }
    }
  }
}

function drawScaleBar(context, left, bottom, mostUm, pixelsPerUm) {
  const power = 10 ** Math.floor(Math.log10(mostUm));
  const um = [5, 2, 1].map((step) => step * power).find((length) => length <= mostUm);
  context.fillStyle = "rgba(255, 255, 255, 0.8)";
  context.fillRect(left + 10, bottom - 62, Math.max(um * pixelsPerUm, 100) + 20, 52);
  context.fillStyle = "black";
  context.fillRect(left + 20, bottom - 26, um * pixelsPerUm, 7);
  context.font = "26px sans-serif";
  context.fillText(um >= 1000 ? `${um / 1000} mm` : `${um} µm`, left + 20, bottom - 35);
}

$("layer").append(...LAYERS.map((layer) => el("option", {}, layer.name)));
$("layer").onchange = $("fade").oninput = redraw;
$("save").onclick = () => el("a", { href: $("figure").toDataURL("image/png"), download: `${shown.row.id}.png` }).click();
