// The style sheets of the pages. A page itself sets --heat, and for photos --shape and each photo.
#ifndef LAYERTAP_PICTURES_PAGE_STYLE_H_
#define LAYERTAP_PICTURES_PAGE_STYLE_H_

#include <string_view>

namespace layertap::pictures {

inline constexpr std::string_view kPageStyle = R"(
:root { color-scheme: light dark; --side: 168px; --paper: #fff; --ink: #0f172a; --faint: #5b677a;
        --rule: #e2e8f0; --accent: #c2410c; }
@media (prefers-color-scheme: dark) {
  :root { --paper: #11151c; --ink: #e8ecf3; --faint: #97a3b6; --rule: #2a3240; --accent: #fb923c; }
}
body { margin: 24px; background: var(--paper); color: var(--ink);
       font: 14px/1.4 system-ui, Helvetica, Arial, sans-serif; print-color-adjust: exact; }
h1 { margin: 0 0 2px; font-size: 22px; overflow-wrap: anywhere; }
h2 { margin: 24px 0 4px; font-size: 15px; }
p, ul, dl { max-width: 60em; margin: 0 0 8px; color: var(--faint); }
label { margin-right: 18px; color: var(--faint); }
input { margin: 0 6px 0 0; vertical-align: -2px; accent-color: var(--accent); }
dt { float: left; margin-right: 0.4em; color: var(--ink); font-weight: 600; }
dd { margin: 0 0 4px; }
table { margin-top: 10px; border-spacing: 0; }
th { overflow-wrap: anywhere; }
.scale { display: flex; gap: 6px; align-items: center; white-space: nowrap; }
.scale i { flex: 1; height: 5px; border-radius: 3px; background: var(--heat); }
)";

inline constexpr std::string_view kPhotoStyle = R"(
thead { position: sticky; top: 0; z-index: 2; background: var(--paper); }
th, td { padding: 8px 8px 0 0; text-align: left; vertical-align: top; }
.first { padding-left: 14px; }
.taps th { color: var(--accent); vertical-align: bottom; }
.kinds th { padding-top: 2px; padding-bottom: 6px; border-bottom: 1px solid var(--rule);
            font-size: 13px; font-weight: 400; }
.taps small { display: block; color: var(--faint); font-size: 12px; font-weight: 400; }
tbody tr { scroll-margin-top: 80px; }
tr:target .caption { color: var(--accent); }
.photo { display: block; width: var(--side); aspect-ratio: var(--shape); border-radius: 6px;
         background-size: 100% 100%; overflow: hidden; }
.photo img { display: block; width: 100%; height: 100%; transition: opacity 0.15s; }
#blend:checked ~ table .photo img { opacity: 0.7; }
#blend ~ table .photo:hover img { opacity: 0.2; }
.together, #joint:checked ~ table .alone { display: none; }
#joint:checked ~ table .together { display: block; }
.caption { width: var(--side); margin-top: 3px; color: var(--faint); font-size: 12px;
           overflow-wrap: anywhere; }
.near { display: grid; grid-template-columns: auto auto; gap: 4px; width: var(--side); }
.near a { position: relative; width: calc(var(--side) / 2 - 2px); text-decoration: none;
          background-size: cover; background-position: center; }
.near span { position: absolute; left: 0; bottom: 0; padding: 0 5px; border-top-right-radius: 6px;
             background: #000b; color: #fff; font-size: 11px; }
)";

inline constexpr std::string_view kTextStyle = R"(
th, td { padding: 2px 14px 2px 0; text-align: left; vertical-align: baseline; }
th { width: 16em; min-width: 9em; color: var(--accent); font-size: 13px; }
small { color: var(--faint); font-size: 12px; font-weight: 400; }
td { max-width: 70em; overflow-wrap: anywhere; }
td:last-child { min-width: 10em; color: var(--faint); font-size: 12px; }
.name th { padding: 18px 0 4px; border-bottom: 1px solid var(--rule); color: var(--ink); }
.name + tr > * { padding-top: 8px; }
tbody:target .name th { color: var(--accent); }
.tokens { font-size: 15px; line-height: 1.6; white-space: pre-wrap; text-align: left; }
.tokens [title] { padding: 1px 2px; border-radius: 3px; background: var(--all, #e2e8f0); color: #000;
                  box-shadow: inset 0 0 0 0.5px #0003; }
.tokens bdi { margin: 0 1px; font-size: 10px; }
.tokens span:empty::before { content: "·"; }
.tokens s { color: var(--faint); }
kbd { margin: 0 1px; padding: 0 2px; border: 1px dotted; border-radius: 3px; font-size: 10px; }
#each:checked ~ table .components [title] { background: var(--own); }
.own, #each:checked ~ table .all, #weak:checked ~ table .strength { display: none; }
#each:checked ~ table .own { display: inline; }
.neighbours a { display: block; color: inherit; font-size: 13px; text-decoration: none; }
.neighbours b { color: var(--faint); font-weight: 400; font-variant-numeric: tabular-nums; }
)";

}  // namespace layertap::pictures

#endif  // LAYERTAP_PICTURES_PAGE_STYLE_H_
