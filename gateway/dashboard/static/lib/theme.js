// The system's theme, until the button picks the other one.

export function followTheme(button) {
  const root = document.documentElement;
  const system = () => (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  root.dataset.theme = localStorage.getItem("weir-theme") ?? "";
  button.addEventListener("click", () => {
    const next = (root.dataset.theme || system()) === "dark" ? "light" : "dark";
    root.dataset.theme = next === system() ? "" : next;
    localStorage.setItem("weir-theme", root.dataset.theme);
  });
}
