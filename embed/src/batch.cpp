#include "batch.h"

namespace seqport {

void Batch::step() {
  if (!joining.empty()) encode();
  int64_t k = 1;
  for (Member& member : members_) k = std::max(k, member.search.feed());
  decoding_.step(k);
  for (Member& member : members_) advance(member);
  remove_ended();
}

void Batch::encode() {
  sort_longest_first(joining);
  std::vector<const Ids*> sources;
  for (const Sequence& sequence : joining) sources.push_back(&sequence.source);
  for (Decoding::Row* row : decoding_.add(sources)) {
    members_.push_back(
        {joining.begin(), Search(*joining.front().plan, joining.front().source, *row)});
    running.splice(running.end(), joining, joining.begin());
  }
}

// An Error here is the fault of one row, and its neighbours go on.
void Batch::advance(Member& member) {
  Sequence& sequence = *member.sequence;
  Search& search = member.search;
  try {
    search.advance(decoding_);
    if (sequence.mailbox->call.on_token) sequence.mailbox->stream(search.best_so_far());
    if (!search.is_done()) return;
    if (search.finished().empty()) {
      throw Error(SEQPORT_INVALID_ARGUMENT,
                  "the search options ban every token that could come next");
    }
    sequence.found = search.finished();
  } catch (const Error&) {
    sequence.failure = std::current_exception();
  }
}

void Batch::remove_ended() {
  for (auto member = members_.begin(); member != members_.end();) {
    const Sequence& sequence = *member->sequence;
    if (member->search.is_done() || sequence.failure || sequence.mailbox->is_stopped()) {
      ended.splice(ended.end(), running, member->sequence);
      decoding_.drop(member->search.row);
      member = members_.erase(member);
    } else {
      ++member;
    }
  }
}

}  // namespace seqport
