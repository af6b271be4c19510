#pragma once

#include <tandem/autograd/internal/leaf.h>
#include <tandem/distributed/group.h>

namespace tandem::detail {

/// Replaces a table's gradient by its sum over `group`, of the kind that one process would have: none if no
/// rank has one, dense if any rank's is, and otherwise the rows that any rank touched, added in rank order.
///
/// On a GPU this waits for the number of rows in use, so as to send no others. Under capture it sends the
/// largest capacity among the ranks instead, and the graph waits for nothing.
void sum_table_gradient(const dist::Group& group, Leaf& table);

}  // namespace tandem::detail
