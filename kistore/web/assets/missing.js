// A host shows the 404 page at any depth, so this looks for the site's root above the address.
for (let folder = new URL(".", location); ; folder = new URL("..", folder)) {
  if ((await fetch(new URL("assets/query.js", folder), { method: "HEAD" })).ok) {
    for (const link of document.querySelectorAll("[data-path]")) link.href = new URL(link.dataset.path, folder);
    document.querySelector("form").action = new URL("search/", folder);
    for (const each of document.querySelectorAll("[hidden]")) each.hidden = false;
    break;
  }
  if (folder.pathname === "/") break;
}
