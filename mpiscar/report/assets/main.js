// Shows the overview, or the point of a sweep that the address names, and brings its parts to life.

const SCRIPTS = { explorer: Explorer, points: Points };
const built = new Map(); // for each interactive section, the promise of what its script made

async function build(section) {
  const scripts = [...section.querySelectorAll("script[data-name]")];
  const read = async (script) => [script.dataset.name, await decoded(script)];
  const [entries] = await Promise.all([Promise.all(scripts.map(read)), loadLibrary()]);
  const part = new SCRIPTS[section.dataset.script](Object.fromEntries(entries));
  section.append(part.node);
  await part.draw();
  section.dataset.ready = "";
  return part;
}

function partOf(section) {
  if (!built.has(section)) built.set(section, build(section));
  return built.get(section);
}

async function unpack(article) {
  const script = article.querySelector(":scope > script");
  if (!script) return;
  article.innerHTML = await decoded(script); // the template has escaped the text in it
  const link = (target, text) => (target ? element("a", { href: `#${target.id}` }, text) : "");
  const point = (sibling) => (sibling?.matches("article") ? sibling : null);
  const links = [
    link(document.getElementById("overview"), "All points"),
    link(point(article.previousElementSibling), "Previous point"),
    link(point(article.nextElementSibling), "Next point"),
  ];
  article.prepend(element("nav", {}, ...links));
}

function listContents(view) {
  if (view.querySelector(".contents")) return;
  const link = (heading) => element("button", { onclick: () => jumpTo(heading) }, heading.textContent);
  const headings = [...view.querySelectorAll("h2")];
  const first = headings[0].closest(".beside, .interactive, figure") ?? headings[0];
  first.before(element("nav", { class: "contents", "aria-label": "contents" }, ...headings.map(link)));
}

async function showView() {
  const named = document.getElementById(location.hash.slice(1));
  const view = named?.matches("article") ? named : document.getElementById("overview");
  for (const other of document.querySelectorAll("main, article")) other.hidden = other !== view;
  if (view.matches("article")) await unpack(view);
  listContents(view);
  if (named === view) scrollTo(0, 0);
  await Promise.all([...view.querySelectorAll(".interactive")].map(partOf));
}

document.addEventListener("click", async (event) => {
  const heading = event.target.closest(".listing th");
  if (heading) return sortListing(heading);
  const link = event.target.closest("a") ?? event.target.closest("tbody tr")?.querySelector("a");
  if (link?.dataset.row) {
    event.preventDefault();
    const section = link.closest("main, article").querySelector('[data-script="explorer"]');
    if (section) (await partOf(section)).pickRow(Number(link.dataset.row));
  } else if (link && !link.contains(event.target)) {
    link.click(); // the whole of a table's row leads where its link does
  }
});
addEventListener("hashchange", showView);
addEventListener("beforeprint", () => document.querySelectorAll("details:not(.rule)").forEach((part) => (part.open = true)));
showView();
