#include "numbers.h"

#include <algorithm>

#include "rules.h"
#include "text.h"

namespace seqport {
namespace {

// Its digits in ASCII, without separators or leading zeros.
std::string value_of(std::string_view number) {
  const auto& digits = rules().at("digits");
  std::string value;
  for (; !number.empty(); number.remove_prefix(first_character(number).size())) {
    for (size_t n = value.empty() ? 1 : 0; n < digits.size(); ++n) {
      const auto& alike = digits[n].get_ref<const std::string&>();
      if (alike.find(first_character(number)) != alike.npos) value += std::to_string(n);
    }
  }
  return value;
}

// 1.5 million is 1,500,000, so only the digits before the zeros are compared.
std::string significant(std::string_view number) {
  std::string value = value_of(number);
  return value.erase(value.find_last_not_of('0') + 1);
}

std::string on_other_clock(const std::string& hour) {
  const int value = std::stoi("0" + hour);
  return std::to_string(value <= 12 ? value + 12 : value - 12);
}

std::vector<std::string> units_in(std::string_view quantity) {
  std::vector<std::string> units;
  if (!pattern("unit").is_in(quantity)) return units;
  for (const auto& unit : rules().at("units")) {
    if (pattern(unit).is_in(quantity)) units.push_back(unit);
  }
  return units;
}

// What an output says in numbers. A quantity's groups are its number and its scale word.
class Written {
 public:
  Written(std::string_view source, std::string_view output) : source_(source), output_(output) {
    for (const char* form : {"digits", "numberInAnyForm"}) {
      for (const Match& number : pattern(form).all(output))
        values_.insert(value_of(number.of(output)));
    }
    for (const Match& quantity : pattern("quantity").all(output)) {
      significant_.insert(significant(quantity.groups[0]->of(output)));
      if (quantity.groups[1]) scaled_.insert(significant(quantity.groups[0]->of(output)));
      for (const auto& unit : units_in(quantity.of(output)))
        has_new_unit_ |= !pattern(unit).is_in(source);
    }
  }

  // A time, a date or a decimal is compared part by part, so its separators may change.
  bool has_value(const Match& quantity) const {
    const std::string_view number = quantity.groups[0]->of(source_);
    bool has_every_part = true;
    for (const Match& part : pattern("number").all(number)) {
      const std::string value = value_of(part.of(number));
      const bool is_hour = !part.start && value.size() <= 2 &&
                           pattern("hour").at(source_, quantity.groups[0]->start);
      has_every_part &= has(value) || (is_hour && has(on_other_clock(value)));
    }
    return has_every_part ||
           (quantity.groups[1] ? significant_ : scaled_).count(significant(number)) ||
           (values_.empty() && pattern("otherNumeral").is_in(output_));
  }

  // We may lack the target's word for a unit, so only a new one, or a lost sign, counts.
  bool changes_unit(std::string_view quantity) const {
    const auto units = units_in(quantity);
    const size_t kept = std::count_if(
        units.begin(), units.end(), [&](const auto& unit) { return pattern(unit).is_in(output_); });
    return (!kept && pattern("currencySign").is_in(quantity)) ||
           (has_new_unit_ && kept < units.size());
  }

 private:
  // Zeros come and go, as in 9:00 and 9 o'clock. A small number may be spelled out.
  bool has(const std::string& value) const {
    if (value.empty() || values_.count(value)) return true;
    const std::string stems = rules().at("numerals").value(value, "");
    return !stems.empty() && compiled_once("<unitStart> (?:" + stems + ")").is_in(lower(output_));
  }

  std::string_view source_, output_;
  Numbers values_, significant_, scaled_;
  bool has_new_unit_ = false;
};

}  // namespace

Numbers changed_numbers(std::string_view source, std::string_view output) {
  Numbers changed;
  const auto quantities = pattern("quantity").all(source);
  if (quantities.empty()) return changed;
  const Written written(source, output);
  for (const Match& quantity : quantities) {
    if (!written.has_value(quantity) || written.changes_unit(quantity.of(source)))
      changed.emplace(quantity.groups[0]->of(source));
  }
  return changed;
}

}  // namespace seqport
