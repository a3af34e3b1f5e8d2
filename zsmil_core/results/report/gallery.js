const search = data("search");
document.title = $("title").textContent = search.title;
$("about").textContent = search.about;
$("hits").append(
  ...search.hits.map((hit, rank) =>
    tileFigure(hit.picture, `${rank + 1}. ${hit.slide}`, `${hit.score.toFixed(3)} at ${hit.at}`),
  ),
);
