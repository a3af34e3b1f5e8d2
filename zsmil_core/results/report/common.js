"use strict";
const $ = (id) => document.getElementById(id);
const data = (id) => JSON.parse($(id).textContent);
const percent = (share) => `${Math.round(100 * share)}%`;
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

/** Strings among the children become text, never markup. */
function el(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter((child) => child));
  return element;
}

function tileFigure(picture, ...lines) {
  const caption = el("figcaption", {}, ...lines.map((line) => el("div", {}, line)));
  return el("figure", {}, picture && el("img", { src: picture, alt: "" }), caption);
}
