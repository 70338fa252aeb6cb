#include "layertap/models/checkpoint/pickle.h"

#include <map>
#include <utility>

#include "absl/strings/numbers.h"
#include "layertap/core/errors.h"

namespace layertap::models {
namespace {

using Kind = PickleValue::Kind;
using Items = std::vector<const PickleValue*>;

// Named as in Python's pickletools.
enum class Opcode : uint8_t {
  kMark = '(',
  kEmptyTuple = ')',
  kStop = '.',
  kPop = '0',
  kPopMark = '1',
  kBinBytes = 'B',
  kShortBinBytes = 'C',
  kBinFloat = 'G',
  kInt = 'I',
  kBinInt = 'J',
  kBinInt1 = 'K',
  kBinInt2 = 'M',
  kNone = 'N',
  kBinPersId = 'Q',
  kReduce = 'R',
  kBinString = 'T',
  kShortBinString = 'U',
  kBinUnicode = 'X',
  kEmptyList = ']',
  kAppend = 'a',
  kBuild = 'b',
  kGlobal = 'c',
  kAppends = 'e',
  kBinGet = 'h',
  kLongBinGet = 'j',
  kObj = 'o',
  kBinPut = 'q',
  kLongBinPut = 'r',
  kSetItem = 's',
  kTuple = 't',
  kSetItems = 'u',
  kEmptyDict = '}',
  kProto = 0x80,
  kNewObj = 0x81,
  kExt1 = 0x82,
  kExt2 = 0x83,
  kExt4 = 0x84,
  kTuple1 = 0x85,
  kTuple2 = 0x86,
  kTuple3 = 0x87,
  kNewTrue = 0x88,
  kNewFalse = 0x89,
  kLong1 = 0x8a,
  kLong4 = 0x8b,
  kShortBinUnicode = 0x8c,
  kBinUnicode8 = 0x8d,
  kBinBytes8 = 0x8e,
  kEmptySet = 0x8f,
  kAddItems = 0x90,
  kFrozenSet = 0x91,
  kNewObjEx = 0x92,
  kStackGlobal = 0x93,
  kMemoize = 0x94,
  kFrame = 0x95,
  kByteArray8 = 0x96,
};

const PickleValue& Blank() {
  static const PickleValue& blank = *new PickleValue;
  return blank;
}

// Python's stack machine. It keeps its first error, and Run stops there.
class Machine {
 public:
  explicit Machine(ByteReader& input) : input_(input) {}

  absl::StatusOr<Pickle> Run() && {
    for (; steps_ < kMaxPickleSteps; ++steps_) {
      const auto opcode = static_cast<Opcode>(input_.Number(1));
      if (opcode == Opcode::kStop) {
        pickle_.root = Pop();
      } else if (!PushScalar(opcode) && !BuildContainer(opcode) && !Refer(opcode)) {
        Fail(DataLoss("the pickle has the unsupported opcode 0x",
                      absl::Hex(static_cast<uint8_t>(opcode))));
      }
      if (input_.overrun()) return DataLoss("the pickle is cut off");
      LAYERTAP_RETURN_IF_ERROR(status_);
      if (pickle_.root != nullptr) return std::move(pickle_);
    }
    return InvalidArgument("the pickle has more than ", kMaxPickleSteps, " opcodes");
  }

 private:
  // Each of these three returns false for an opcode that is not of its group.
  bool PushScalar(Opcode opcode) {
    switch (opcode) {
      case Opcode::kProto:
        return Skip(1);
      case Opcode::kFrame:
        return Skip(8);
      case Opcode::kNone:
        return PushOther(0);
      case Opcode::kBinFloat:
        return PushOther(8);
      case Opcode::kShortBinBytes:
        return PushOther(input_.Number(1));
      case Opcode::kBinBytes:
        return PushOther(input_.Number(4));
      case Opcode::kBinBytes8:
      case Opcode::kByteArray8:
        return PushOther(input_.Number(8));
      case Opcode::kExt1:
        return PushOther(1);
      case Opcode::kExt2:
        return PushOther(2);
      case Opcode::kExt4:
        return PushOther(4);
      case Opcode::kInt: {  // Python 2 writes numbers beyond 32 bits as text.
        int64_t value = 0;
        return absl::SimpleAtoi(input_.Line(), &value) ? PushInteger(value) : PushOther(0);
      }
      case Opcode::kNewFalse:
      case Opcode::kNewTrue:
        return PushInteger(opcode == Opcode::kNewTrue ? 1 : 0);
      case Opcode::kBinInt1:
        return PushInteger(input_.Number(1));
      case Opcode::kBinInt2:
        return PushInteger(input_.Number(2));
      case Opcode::kBinInt:
        return PushSigned(4);
      case Opcode::kLong1:
        return PushSigned(input_.Number(1));
      case Opcode::kLong4:
        return PushSigned(input_.Number(4));
      case Opcode::kShortBinString:
      case Opcode::kShortBinUnicode:
        return Push({.kind = Kind::kString, .text = input_.Take(input_.Number(1))});
      case Opcode::kBinString:
      case Opcode::kBinUnicode:
        return Push({.kind = Kind::kString, .text = input_.Take(input_.Number(4))});
      case Opcode::kBinUnicode8:
        return Push({.kind = Kind::kString, .text = input_.Take(input_.Number(8))});
      default:
        return false;
    }
  }

  bool BuildContainer(Opcode opcode) {
    switch (opcode) {
      case Opcode::kMark:
        marks_.push_back(stack_.size());
        return true;
      case Opcode::kEmptyDict:
        return Push({.kind = Kind::kDict});
      case Opcode::kEmptyTuple:
      case Opcode::kEmptyList:
      case Opcode::kEmptySet:
        return Push({.kind = Kind::kSequence});
      case Opcode::kTuple1:
        return Push({.kind = Kind::kSequence, .items = PopItems(1)});
      case Opcode::kTuple2:
        return Push({.kind = Kind::kSequence, .items = PopItems(2)});
      case Opcode::kTuple3:
        return Push({.kind = Kind::kSequence, .items = PopItems(3)});
      case Opcode::kTuple:
      case Opcode::kFrozenSet:
        return Push({.kind = Kind::kSequence, .items = PopToMark()});
      case Opcode::kAppend:
        return Extend(Kind::kSequence, PopItems(1));
      case Opcode::kAppends:
      case Opcode::kAddItems:
        return Extend(Kind::kSequence, PopToMark());
      case Opcode::kSetItem:
        return Extend(Kind::kDict, PopItems(2));
      case Opcode::kSetItems:
        return Extend(Kind::kDict, PopToMark());
      case Opcode::kBuild: {
        const PickleValue* state = Pop();
        if (Top()->kind == Kind::kCall) Top()->state = state;
        return true;
      }
      case Opcode::kPop:
        Pop();
        return true;
      case Opcode::kPopMark:
        PopToMark();
        return true;
      default:
        return false;
    }
  }

  bool Refer(Opcode opcode) {
    switch (opcode) {
      case Opcode::kBinPut:
        return Remember(input_.Number(1));
      case Opcode::kLongBinPut:
        return Remember(input_.Number(4));
      case Opcode::kMemoize:
        return Remember(memo_.size());
      case Opcode::kBinGet:
        return Recall(input_.Number(1));
      case Opcode::kLongBinGet:
        return Recall(input_.Number(4));
      case Opcode::kGlobal: {
        const std::string_view module = input_.Line();
        return PushGlobal(module, input_.Line());
      }
      case Opcode::kStackGlobal: {
        const Items names = PopItems(2);
        return PushGlobal(names[0]->text, names[1]->text);
      }
      case Opcode::kReduce:
      case Opcode::kNewObj: {
        const Items call = PopItems(2);
        return PushCall(*call[0], *call[1]);
      }
      case Opcode::kNewObjEx: {
        const Items call = PopItems(3);
        return PushCall(*call[0], *call[1]);
      }
      case Opcode::kObj:  // An instance of one of Python 2's classic classes.
        PopToMark();
        return Push({.kind = Kind::kCall, .arguments = &Blank()});
      case Opcode::kBinPersId:
        return Push({.kind = Kind::kPersistent, .arguments = Pop()});
      default:
        return false;
    }
  }

  bool Skip(uint64_t bytes) {
    input_.Take(bytes);
    return true;
  }
  bool Push(PickleValue value) {
    stack_.push_back(&pickle_.values.emplace_back(std::move(value)));
    return true;
  }
  bool PushOther(uint64_t bytes) { return Skip(bytes) && Push({}); }
  bool PushInteger(int64_t value) { return Push({.kind = Kind::kInteger, .integer = value}); }
  bool PushSigned(uint64_t bytes) {
    if (bytes > 8) return PushOther(bytes);
    if (bytes == 0) return PushInteger(0);
    const uint64_t spare_bits = 64 - 8 * bytes;
    return PushInteger(static_cast<int64_t>(input_.Number(bytes) << spare_bits) >> spare_bits);
  }
  bool PushGlobal(std::string_view module, std::string_view name) {
    return Push({.kind = Kind::kGlobal, .module = module, .text = name});
  }
  // The callee may itself be the result of a call, as a bound method is.
  bool PushCall(const PickleValue& callee, const PickleValue& arguments) {
    if (callee.kind != Kind::kGlobal) return Push({.kind = Kind::kCall, .arguments = &arguments});
    if (callee.module != "collections" || callee.text != "OrderedDict") {
      return Push({.kind = Kind::kCall,
                   .module = callee.module,
                   .text = callee.text,
                   .arguments = &arguments});
    }
    // Python 2 passes the items as a list of pairs. One list can serve many calls, so each pair
    // counts as a step.
    PickleValue dict = {.kind = Kind::kDict};
    for (const PickleValue* pair : arguments[0].items) {
      dict.items.insert(dict.items.end(), {&(*pair)[0], &(*pair)[1]});
      ++steps_;
    }
    return Push(std::move(dict));
  }

  bool Extend(Kind kind, const Items& items) {
    PickleValue* container = Top();
    // An object keeps what is put into it by key, since it may be a subclass of dict.
    const bool is_object = container->kind == Kind::kCall;
    if (is_object && kind != Kind::kDict) return true;
    if ((!is_object && container->kind != kind) || (kind == Kind::kDict && items.size() % 2 != 0)) {
      Damaged("items do not fit their container");
    } else {
      container->items.insert(container->items.end(), items.begin(), items.end());
    }
    return true;
  }
  bool Remember(uint64_t index) {
    memo_[index] = Top();
    return true;
  }
  bool Recall(uint64_t index) {
    if (const auto found = memo_.find(index); found != memo_.end()) {
      stack_.push_back(found->second);
    } else {
      Damaged("it refers to a value that it never stored");
    }
    return true;
  }

  // After an error these give a blank value, so that the opcode can finish.
  PickleValue* Top() {
    if (stack_.size() <= (marks_.empty() ? 0 : marks_.back())) {
      Damaged("its stack is empty");
      Push({});
    }
    return stack_.back();
  }
  PickleValue* Pop() {
    PickleValue* value = Top();
    stack_.pop_back();
    return value;
  }
  Items PopItems(size_t count) {
    Items items(count);
    while (count > 0) items[--count] = Pop();
    return items;
  }
  Items PopToMark() {
    if (marks_.empty()) {
      Damaged("a mark is missing");
      return {};
    }
    Items items = PopItems(stack_.size() - marks_.back());
    marks_.pop_back();
    return items;
  }

  void Damaged(std::string_view why) { Fail(DataLoss("the pickle is damaged: ", why)); }
  void Fail(const absl::Status& status) { status_.Update(status); }

  ByteReader& input_;
  int64_t steps_ = 0;
  Pickle pickle_;
  std::vector<PickleValue*> stack_;
  std::vector<size_t> marks_;
  std::map<uint64_t, PickleValue*> memo_;
  absl::Status status_;
};

}  // namespace

const PickleValue& PickleValue::operator[](size_t index) const {
  return index < items.size() ? *items[index] : Blank();
}

absl::StatusOr<Pickle> ParsePickle(ByteReader& input) { return Machine(input).Run(); }

}  // namespace layertap::models
