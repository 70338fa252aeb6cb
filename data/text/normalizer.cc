#include "layertap/data/text/normalizer.h"

#include <string>
#include <utility>

#include "layertap/core/errors.h"
#include "layertap/data/text/character_map.h"
#include "layertap/data/text/normal_forms.h"
#include "layertap/data/text/pattern.h"

namespace layertap::text {
namespace {

// NFKD makes up to 11 times as many bytes.
constexpr size_t kMaxGrowth = 16;
constexpr size_t kMaxPrefixBytes = 64;

// A step from a function that cannot fail, and lengthens a text by a bounded factor.
template <typename Rewrite>
auto Simple(Rewrite rewrite) {
  return [rewrite = std::move(rewrite)](TextView text, size_t /*max_bytes*/, AlignedText& out) {
    rewrite(text, out);
    return absl::OkStatus();
  };
}

auto InForm(NormalForm form) {
  return Simple([form](TextView text, AlignedText& out) { AddInNormalForm(text, form, out); });
}

auto InLowerCase(bool final_sigma) {
  return Simple([=](TextView text, AlignedText& out) { AddInLowerCase(text, final_sigma, out); });
}

auto Without(bool (*is_dropped)(char32_t)) {
  return Simple([is_dropped](TextView text, AlignedText& out) {
    ForEachCharacter(text, [&](char32_t c, TokenSpan span) {
      if (!is_dropped(c)) out.Add(c, span);
    });
  });
}

auto Stripped(bool left, bool right) {
  return Simple([=](TextView text, AlignedText& out) {
    size_t begin = 0;
    size_t end = text.size();
    for (size_t at = begin; left && at < end && IsWhitespace(NextCharacter(text.bytes, at));)
      begin = at;
    for (size_t at = end; right && at > begin && IsWhitespace(PreviousCharacter(text.bytes, at));)
      end = at;
    out.Add(text.Part(begin, end));
  });
}

}  // namespace

Normalizer::Normalizer(const Setting& setting) {
  for (const Setting& step : StepsOf(setting, "normalizers")) Add(step);
}

void Normalizer::Add(const Setting& setting) {
  const std::string type = setting["type"].String();
  if (type == "BertNormalizer") {
    AddBert(setting);
  } else if (type == "NFC" || type == "NFD" || type == "NFKC" || type == "NFKD") {
    steps_.emplace_back(InForm({.compatible = type[2] == 'K', .composed = type.back() == 'C'}));
  } else if (type == "Lowercase") {
    steps_.emplace_back(InLowerCase(setting["final_sigma"].Bool(false)));
  } else if (type == "StripAccents") {
    steps_.emplace_back(Without(IsMark));
  } else if (type == "Strip") {
    steps_.emplace_back(
        Stripped(setting["strip_left"].Bool(true), setting["strip_right"].Bool(true)));
  } else if (type == "Prepend") {
    steps_.emplace_back(
        Simple([prefix = setting["prepend"].String(),
                only_first = setting["only_first"].Bool(false)](TextView text, AlignedText& out) {
          if (!only_first || text.spans[0].start == 0) out.Add(prefix, text.spans[0]);
          out.Add(text);
        }));
  } else if (type == "Replace") {
    AddReplace(setting);
  } else if (type == "Precompiled") {
    AddCharacterMap(setting);
  } else {
    setting["type"].Refuse();
  }
}

void Normalizer::AddBert(const Setting& setting) {
  steps_.emplace_back(Simple(
      [clean = setting["clean_text"].Bool(true),
       chinese = setting["handle_chinese_chars"].Bool(true)](TextView text, AlignedText& out) {
        ForEachCharacter(text, [&](char32_t c, TokenSpan span) {
          if (clean && IsControl(c)) return;
          const bool apart = chinese && IsIdeograph(c);
          if (apart) out.Add(U' ', span);
          out.Add(clean && IsWhitespace(c) ? U' ' : c, span);
          if (apart) out.Add(U' ', span);
        });
      }));
  const bool lower = setting["lowercase"].Bool(true);
  if (setting["strip_accents"].Bool(lower)) {
    steps_.emplace_back(InForm({}));
    steps_.emplace_back(Without(IsNonspacingMark));
  }
  if (lower) steps_.emplace_back(InLowerCase(/*final_sigma=*/false));
}

void Normalizer::AddReplace(const Setting& setting) {
  Pattern pattern = Pattern::Read(setting["pattern"]);
  local_ = local_ && pattern.is_local();
  steps_.emplace_back([pattern = std::move(pattern), content = setting["content"].String()](
                          TextView text, size_t max_bytes, AlignedText& out) {
    size_t at = 0;
    absl::Status status = pattern.ForEachMatch(text.bytes, [&](size_t begin, size_t end) {
      out.Add(text.Part(std::exchange(at, end), begin));
      if (out.size() <= max_bytes) out.Add(content, text.spans[end - 1]);
      return absl::OkStatus();
    });
    out.Add(text.Part(at, text.size()));
    return status;
  });
}

void Normalizer::AddCharacterMap(const Setting& setting) {
  const Setting base64 = setting["precompiled_charsmap"];
  absl::StatusOr<CharacterMap> map = CharacterMap::FromBase64(base64.String());
  if (!map.ok()) return base64.Update(map.status());
  const auto apply = setting["longest_rule"].Bool(false) ? &CharacterMap::ApplyLongest
                                                         : &CharacterMap::ApplyToClusters;
  steps_.emplace_back(
      [map = *std::move(map), apply](TextView text, size_t max_bytes, AlignedText& out) {
        (map.*apply)(text, max_bytes, out);
        return absl::OkStatus();
      });
}

absl::StatusOr<AlignedText> Normalizer::Apply(TextView text) const {
  const size_t max_bytes = kMaxGrowth * text.size() + kMaxPrefixBytes;
  AlignedText result;
  if (steps_.empty()) result.Add(text);
  for (const Step& step : steps_) {
    if (text.size() == 0) break;
    AlignedText next(text.size());
    LAYERTAP_RETURN_IF_ERROR(step(text, max_bytes, next));
    if (next.size() > max_bytes)
      return InvalidArgument("the tokenizer makes this text over ", kMaxGrowth, " times as long");
    result = std::move(next);
    text = result.view();
  }
  return result;
}

}  // namespace layertap::text
