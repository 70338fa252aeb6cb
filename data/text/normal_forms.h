// Unicode's normal forms and lower case, with spans.
#ifndef LAYERTAP_DATA_TEXT_NORMAL_FORMS_H_
#define LAYERTAP_DATA_TEXT_NORMAL_FORMS_H_

#include "layertap/data/text/aligned_text.h"

namespace layertap::text {

struct NormalForm {
  bool compatible = false;
  bool composed = false;
};

void AddInNormalForm(TextView text, NormalForm form, AlignedText& out);

// One character at a time. With `final_sigma`, a word ends in ς, as in Python.
void AddInLowerCase(TextView text, bool final_sigma, AlignedText& out);

}  // namespace layertap::text

#endif  // LAYERTAP_DATA_TEXT_NORMAL_FORMS_H_
