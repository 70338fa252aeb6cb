// Putting names into HTML and XML.
#ifndef LAYERTAP_PICTURES_MARKUP_H_
#define LAYERTAP_PICTURES_MARKUP_H_

#include <string>
#include <string_view>

namespace layertap::pictures {

// Printable(text), safe between tags and within an attribute's quotes.
std::string Escape(std::string_view text);

// `text`, or if it has more than `most` bytes, its start and end around an ellipsis.
std::string Shorten(std::string_view text, size_t most);

}  // namespace layertap::pictures

#endif  // LAYERTAP_PICTURES_MARKUP_H_
