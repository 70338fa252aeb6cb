// Passages as one web page.
#ifndef LAYERTAP_PICTURES_TEXT_PAGE_H_
#define LAYERTAP_PICTURES_TEXT_PAGE_H_

#include <string>
#include <string_view>

#include "layertap/pictures/passages.h"

namespace layertap::pictures {

// Each text stands once for each tap and topic, in lines that lie below one another.
std::string RenderTextPage(const Passages& passages, std::string_view title);

}  // namespace layertap::pictures

#endif  // LAYERTAP_PICTURES_TEXT_PAGE_H_
