// The style sheet of the page. The page itself sets --shape, --heat and each photo.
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
thead { position: sticky; top: 0; z-index: 2; background: var(--paper); }
th, td { padding: 8px 8px 0 0; text-align: left; vertical-align: top; }
th { overflow-wrap: anywhere; }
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
.scale { display: flex; gap: 6px; align-items: center; white-space: nowrap; }
.scale i { flex: 1; height: 5px; border-radius: 3px; background: var(--heat); }
.near { display: grid; grid-template-columns: auto auto; gap: 4px; width: var(--side); }
.near a { position: relative; width: calc(var(--side) / 2 - 2px); text-decoration: none; }
.near span { position: absolute; left: 0; bottom: 0; padding: 0 5px; border-top-right-radius: 6px;
             background: #000b; color: #fff; font-size: 11px; }
)";

}  // namespace layertap::pictures

#endif  // LAYERTAP_PICTURES_PAGE_STYLE_H_
