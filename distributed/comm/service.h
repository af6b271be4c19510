#pragma once

#include <algorithm>
#include <vector>

#include <tandem/distributed/comm/call.h>

namespace tandem::detail {

/// Collective work that one rank of a team may ask for while the others are elsewhere, as for the values of a
/// sharded parameter. Those answer before their next collective on a group that holds the team.
class Service {
 public:
  virtual ~Service() = default;

  virtual const Team& team() const = 0;

  /// Answers requests until all of the team have come here. Within a request's own calls it does nothing.
  virtual void meet() = 0;

  /// The same before a wait that is no collective. It goes on if the others are here, or wait in `meet`.
  virtual void keep_in_step() = 0;

  /// Frees what requests have brought to this rank.
  virtual void forget() = 0;

  /// Around the capture of a step in which all of the team take part.
  void begin_capture() { is_in_capture_ = true; }
  void end_capture() {
    is_in_capture_ = false;
    forget();
  }

  /// Each lasts as long as the process, so that all of a team's ranks have it or none does. The widest come
  /// first, since their calls meet the narrower ones.
  static std::vector<Service*>& all() {
    static auto& services = *new std::vector<Service*>;
    return services;
  }

  /// Makes that call on each whose ranks are all in `wider`.
  static void within(const Team& wider, void (Service::*call)()) {
    for (Service* service : all()) {
      if (std::ranges::includes(wider.ranks, service->team().ranks)) (service->*call)();
    }
  }

 protected:
  bool is_in_capture_ = false;
};

}  // namespace tandem::detail
