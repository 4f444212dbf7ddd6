"""What class names, ids and roles say about an element."""

from pipeline.extraction.parsing.markup import name_table

# Words, as split at punctuation, digits and camel case. The scorer learns many more; these are the
# ones that rules rely on, and they reach words that the training pages lack.
_WORDS = {
    "navigation": "nav navbar navi navigation menu menubar submenu mainmenu topnav mainnav breadcrumb "
    "breadcrumbs crumbs pagination pager paging toolbar topbar skip toc",
    "footer": "footer foot contentinfo colophon copyright pie rodape fusszeile",
    "consent": "cookie cookies consent gdpr cookiebar cookiebanner cookienotice onetrust cookiebot cmplz cky",
    "overlay": "modal popup dialog alertdialog overlay drawer dropdown offcanvas tooltip lightbox",
    "sidebar": "sidebar aside complementary rail sidenav secondary seitenleiste",
    "comments": "comment comments commentlist respond disqus kommentar kommentare commentaire commentaires "
    "comentario comentarios commenti",
    "related": "related recommended recommendations popular trending similar teaser teasers outbrain "
    "taboola yarpp relatedposts recent latest",
    "sharing": "share sharing social sharedaddy shariff addtoany follow",
    "promotion": "ad ads advert advertisement sponsor sponsored promo banner newsletter subscribe signup cta "
    "werbung anzeige publicidad",
    "byline": "author byline meta date time published tags categories postmetadata bio autor",
    "caption": "caption credit credits gallery",
    "header": "header masthead head",
    "content": "content article entry post story main body text prose markdown articlebody inhalt contenido",
    "forum": "forum thread topic message postbody reply answer question",
    "product": "product products price cart",
    "folded": "accordion accordian tabpanel collapse collapsed collapsible expander faq spoiler "
    "tab pane toggle carousel",
    "reviews": "review reviews bewertungen rezensionen avis opiniones recensioni",
    "signature": "signature",
}
HINT = {name: 1 << bit for bit, name in enumerate(_WORDS)}
WORD_TABLE = name_table({word: HINT[name] for name, words in _WORDS.items() for word in words.split()})

# Whole class names.
NEVER_TEXT, HIDING, SHOWING, CODE_BOX = 1, 2, 4, 8
_CLASSES = {
    NEVER_TEXT: "sr-only visually-hidden visuallyhidden screen-reader-text screen-reader-only show-for-sr "
    "element-invisible headerlink hash-link mw-editsection material-icons material-symbols-outlined "
    "linenos lineno linenodiv lnt ln line-numbers-rows blob-num crayon-nums cm-gutters "
    "react-syntax-highlighter-line-number",
    HIDING: "hidden d-none is-hidden",
    SHOWING: " ".join(
        f"{size}:{display} d-{size}-{display}"
        for size in ("sm", "md", "lg", "xl")
        for display in (
            "block",
            "flex",
            "grid",
            "inline",
            "inline-block",
            "inline-flex",
            "table",
            "table-cell",
        )
    ),
    CODE_BOX: "syntaxhighlighter cm-content codemirror-code crayon-pre js-file-line-container w3-code",
}
CLASS_TABLE = name_table({name: role for role, names in _CLASSES.items() for name in names.split()})
