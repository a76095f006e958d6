// Building elements, and lists that draw only the part in view. Strings always become text nodes.

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.filter((child) => child || child === 0));
  return made;
}

function button(className, onClick, ...children) {
  return Object.assign(element("button", className, ...children), { type: "button", onclick: onClick });
}

const MOST_MARKS = 200;

function marked(text, pattern) {
  const parts = document.createDocumentFragment();
  let done = 0;
  for (const match of pattern ? text.matchAll(pattern) : []) {
    if (parts.childNodes.length > 2 * MOST_MARKS) break;
    parts.append(text.slice(done, match.index), element("mark", "", match[0]));
    done = match.index + match[0].length;
  }
  parts.append(text.slice(done));
  return parts;
}

// Rows of one height, for the tree and the hits.
class RowList {
  static HEIGHT = 46;

  constructor(box) {
    this.box = box;
    this.inner = box.appendChild(element("div", "rows"));
    this.items = [];
    box.addEventListener("scroll", () => this.draw());
    new ResizeObserver(() => this.draw()).observe(box);
  }

  show(items, render) {
    Object.assign(this, { items, render });
    this.inner.style.height = `${items.length * RowList.HEIGHT}px`;
    this.draw();
  }

  reveal(index) {
    const top = index * RowList.HEIGHT;
    this.box.scrollTop = Math.min(top, Math.max(this.box.scrollTop, top + RowList.HEIGHT - this.box.clientHeight));
    this.draw();
  }

  draw() {
    const first = Math.max(0, Math.floor(this.box.scrollTop / RowList.HEIGHT) - 5);
    const count = Math.ceil(this.box.clientHeight / RowList.HEIGHT) + 10;
    this.inner.style.paddingTop = `${first * RowList.HEIGHT}px`;
    this.inner.replaceChildren(...this.items.slice(first, first + count).map((item) => this.render(item)));
  }
}

// Cards of any height, in batches. A batch is an empty box of a guessed height until it comes near the view.
class CardList {
  static BATCH = 25;
  static GUESSED_HEIGHT = 130;

  constructor(box, render) {
    Object.assign(this, { box, render, batches: [] });
    const fillThoseNear = (entries) => {
      for (const entry of entries) if (entry.isIntersecting) this.fill(entry.target);
    };
    this.observer = new IntersectionObserver(fillThoseNear, { root: box, rootMargin: "600px" });
  }

  show(items) {
    this.observer.disconnect();
    this.batches = [];
    for (let start = 0; start < items.length; start += CardList.BATCH) {
      const batch = Object.assign(element("div"), { waiting: items.slice(start, start + CardList.BATCH) });
      batch.style.height = `${batch.waiting.length * CardList.GUESSED_HEIGHT}px`;
      this.batches.push(batch);
      this.observer.observe(batch);
    }
    this.box.replaceChildren(...this.batches);
    this.box.scrollTop = 0;
    this.fill(this.batches[0]);
  }

  fill(batch) {
    if (!batch?.waiting) return;
    batch.append(...batch.waiting.map((item) => this.render(item)));
    batch.style.height = "";
    batch.waiting = null;
  }

  reveal(index) {
    const number = Math.floor(index / CardList.BATCH);
    // Its neighbours too, or filling them later would move it.
    for (const near of [number - 1, number, number + 1]) this.fill(this.batches[near]);
    const card = this.batches[number]?.children[index % CardList.BATCH];
    card?.classList.add("current");
    card?.scrollIntoView({ block: "start" });
    card?.querySelector("mark")?.scrollIntoView({ block: "nearest" });
  }
}
