// All text arrives as JSON strings, which typst never reads as markup.
#let doc = json(bytes(sys.inputs.page))
#let icons = json(bytes(sys.inputs.icons))

#let (ink, quiet, rule, blue) = ("#1c2530", "#5a6572", "#dfe3e8", "#1f5f9e").map(rgb)
#let tones = (alarm: "#a3221b", ongoing: "#a3221b", watch: "#7a5200", waiting: "#4a5561", unproven: "#4a5561", estimated: "#2b6a48", clear: "#2b6a48")
#let washes = (alarm: "#fcefed", ongoing: "#fcefed", watch: "#fdf5e0", waiting: "#f0f2f5", unproven: "#f0f2f5", estimated: "#f0f7f3", clear: "#f0f7f3")
#let small = text.with(size: 8.5pt, fill: quiet, weight: "regular")

#set document(title: doc.kind + ": " + doc.title, author: "shiftaudit")
#set text(size: 10pt, fill: ink, lang: "en", region: "gb")
#set par(leading: 0.5em, spacing: 0.8em)
#set page(paper: "a4", margin: (x: 18mm, top: 16mm, bottom: 19mm), footer: context small[
  #doc.kind · #doc.subtitle #h(1fr) Page #counter(page).display("1 of 1", both: true)
])
#set list(spacing: 0.6em)
#show heading.where(level: 1): set text(size: 13pt)
#show heading.where(level: 1): set block(above: 16pt, below: 7pt)
#show heading.where(level: 2): set text(size: 12pt)

// A long name with no space in it may break anywhere.
#let unbroken = regex("[!-~]{28,}")
#let words(it) = if it.contains(unbroken) {
  it.split(" ").map(word => if word.len() < 28 { word } else { word.clusters().map(box).join() }).join(" ")
} else { it }

#let svg(source, ..options) = image(bytes(source), format: "svg", ..options)
#let icon(level, size) = svg(icons.at(level), width: size)
#let status(it) = text(size: 9pt, weight: "bold", fill: rgb(tones.at(it.level)), it.text)
#let badge(it) = box[#box(baseline: 1.5pt, icon(it.level, 8.5pt))#h(3pt)#status(it)]
#let aside(it) = if it != "" [ #small(words(it))]

#let anchors = doc.blocks.filter(it => it.type == "Section").map(it => "#" + it.anchor)
#let cell(it) = if type(it) == str { words(it) } else if it.type == "Badge" { badge(it) } else if it.type == "Statement" {
  [#strong(words(it.lead)) #words(it.text)]
} else {
  if it.to in anchors { link(label(it.to.slice(1)), words(it.text)) } else { words(it.text) }
  aside(it.aside)
}

#let facts(pairs, code: false, stress: false) = grid(
  columns: if code and pairs.any(pair => pair.first().len() > 16) { (1fr, 112mm) } else { (25mm, 1fr) },
  column-gutter: 3mm,
  row-gutter: 5.5pt,
  ..pairs.map(((term, value)) => (
    pad(top: if code { 0pt } else { 1pt }, small(words(term))),
    if code { text(font: "DejaVu Sans Mono", size: 7.5pt, value) } else if stress and term == pairs.last().first() {
      strong(words(value))
    } else { words(value) },
  )).flatten(),
)

#let length(it) = if type(it) == str { it.len() } else { it.text.len() + it.at("aside", default: "").len() }

#let listing(it) = block(above: 7pt, below: 7pt, breakable: it.rows.len() > 6, {
  let shape = it.shape.clusters()
  set text(size: 9.5pt)
  table(
    columns: shape.enumerate().map(((n, kind)) => {
      if kind == "t" { 1fr } else if kind == "n" and shape.len() <= 4 { 27mm } else if it.rows.any(row => length(row.at(n)) > 28) { 45mm } else { auto }
    }),
    align: shape.map(kind => if kind == "n" { right } else { left }),
    inset: (x, _) => (y: 3.5pt, left: if x == 0 { 0pt } else { 11pt }, right: 0pt),
    stroke: (_, y) => (bottom: if y == 0 { 0.5pt + quiet } else { 0.4pt + rule }),
    table.header(..it.columns.map(small)),
    ..it.rows.flatten().map(cell),
  )
})

#let show-block(it) = if it.type == "Banner" {
  block(width: 100%, inset: 9pt, radius: 4pt, spacing: 6pt, breakable: false, fill: rgb(washes.at(it.level)), grid(
    columns: (auto, 1fr), column-gutter: 8pt,
    move(dy: -2pt, icon(it.level, 15pt)),
    {
      text(size: 13pt, weight: "bold", fill: rgb(tones.at(it.level)), words(it.headline))
      if it.text != "" { block(above: 6pt, words(it.text)) }
    },
  ))
} else if it.type == "Card" {
  block(width: 100%, inset: (x: 11pt, y: 9pt), radius: 4pt, spacing: 7pt, stroke: 0.6pt + rule, breakable: false, {
    grid(columns: (1fr, auto), column-gutter: 4mm, text(weight: "bold", fill: blue, cell(it.place)), badge(it.badge))
    if it.title != "" { block(above: 6pt, below: 7pt, text(size: 12pt, weight: "bold", it.title)) }
    if it.figures != () {
      block(width: 100%, spacing: 7pt, inset: (y: 7pt), stroke: (y: 0.4pt + rule), grid(
        columns: (1fr,) * 3,
        ..it.figures.map(((name, value)) => stack(spacing: 5pt, text(size: 15pt, weight: "bold", value), small(name))),
      ))
    }
    facts(it.facts, stress: true)
  })
} else if it.type == "Heading" {
  if it.new_sheet { pagebreak(weak: true) }
  if it.minor { block(above: 13pt, below: 6pt, sticky: true, strong(it.text)) } else { heading(it.text) }
} else if it.type == "Paragraph" {
  par(if it.quiet { small(words(it.text)) } else { words(it.text) })
} else if it.type == "Bullets" {
  list(..it.lines.map(words))
} else if it.type == "Links" {
  par(it.links.map(cell).join(", "))
} else if it.type == "Facts" {
  facts(it.facts, code: it.code)
} else if it.type == "Table" {
  listing(it)
} else if it.type == "Figures" {
  for row in it.figures.chunks(3) {
    block(spacing: 12pt, breakable: false, grid(columns: (1fr,) * 3, column-gutter: 4mm, ..row.map(figure => stack(
      spacing: 4pt,
      text(size: 9.5pt, weight: "bold", words(figure.title)),
      svg(figure.svg, width: 100%, alt: figure.title),
      small(size: 8pt, words(figure.caption)),
    ))))
  }
} else if it.type == "Grid" {
  set text(size: 9pt)
  grid(
    columns: (1fr, 104mm, 19mm), column-gutter: 2.5mm, row-gutter: 1.3pt, align: horizon,
    grid.header(strong(words(it.title)), svg(it.axis, width: 100%), []),
    ..it.rows.map(row => (
      pad(y: 1.5pt, cell(row.place)),
      svg(row.strip, width: 100%),
      if row.badge == none { small[Ended] } else if row.badge.level in ("clear", "estimated", "unproven") { small(row.badge.text) } else { status(row.badge) },
    )).flatten(),
  )
  if it.key != () {
    let key = it.key.map(item => box(box(baseline: 1.5pt, icon(item.level, 8.5pt)) + h(3pt) + small(item.text)))
    block(above: 8pt, breakable: false, [#key.join([#h(9pt) ]) #h(9pt) #small(it.note)])
  }
} else if it.type == "Section" {
  let line(title) = grid(
    columns: (1fr, auto, 24mm), column-gutter: 4mm, align: horizon,
    [#title#label(it.anchor)], small(it.gist), badge(it.badge),
  )
  let title = words(it.title) + aside(it.aside)
  if it.printed {
    block(width: 100%, above: 12pt, below: 8pt, inset: 7pt, radius: 3pt, fill: rgb("#f4f5f7"), sticky: true, line(heading(level: 2, title)))
    it.blocks.map(show-block).join()
    v(6pt, weak: false)
  } else {
    block(width: 100%, spacing: 0pt, inset: (x: 7pt, y: 4pt), stroke: (bottom: 0.4pt + rule), line(box(title)))
  }
}

#text(fill: blue, weight: "bold")[shiftaudit]#h(6pt)#text(fill: quiet, doc.kind)
#block(above: 9pt, below: 8pt, text(size: 20pt, weight: "bold", doc.title))
#block(below: 12pt, small(doc.subtitle))
#doc.blocks.map(show-block).join()
