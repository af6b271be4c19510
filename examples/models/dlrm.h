#pragma once

#include <tandem/tandem.h>

namespace tandem::examples {

struct DlrmOptions {
  int64_t counts = 13;
  int64_t tables = 26;
  int64_t rows = 50'000;  ///< Of each table.
  int64_t width = 16;
};

/// DLRM, of Naumov and others (2019). A sample's counts become one vector, and each of its categories
/// another. The products of all pairs of these tell whether there is a click.
struct Dlrm : nn::Module {
  nn::ModuleList<dist::ShardedTable>& tables = add("tables", nn::ModuleList<dist::ShardedTable>());
  nn::Sequential& bottom;
  nn::Sequential& top;
  Tensor pairs;  ///< The places below the diagonal, among the products of all vectors.

  /// Collective.
  Dlrm(const dist::Group& owners, const DlrmOptions& options)
      : bottom(add("bottom", nn::Sequential(hidden(options.counts, 64), hidden(64, options.width)))),
        top(add("top", nn::Sequential(hidden(options.width + options.tables * (options.tables + 1) / 2, 128),
                                      nn::Linear(128, 1)))) {
    const NoGrad no_grad;
    std::vector<int64_t> places;

    for (int64_t table = 0; table < options.tables; ++table) {
      tables.append(dist::ShardedTable(owners, options.rows, options.width)).weight *= 0.01;

      for (int64_t earlier = 0; earlier <= table; ++earlier) {
        places.push_back((table + 1) * (options.tables + 1) + earlier);
      }
    }
    pairs = tensor(places, owners.device());
    to(owners.device());
  }

  /// Collective. Logits [batch], from counts [batch, counts] and ids [batch, tables].
  Tensor operator()(const Tensor& counts, const Tensor& ids) const {
    std::vector<dist::Lookup> lookups;
    for (const dist::ShardedTable& table : tables) {
      lookups.push_back({table, ids.select(1, std::ssize(lookups))});
    }

    std::vector<Tensor> local_ids, rows;
    for (const dist::Fetched& fetched : dist::fetch(lookups)) {
      local_ids.push_back(fetched.ids);
      rows.push_back(fetched.rows);
    }

    std::vector<Tensor> vectors = embedding(local_ids, rows);
    vectors.insert(vectors.begin(), bottom(log(1 + relu(counts))));

    const Tensor all = stack(vectors, 1);
    const Tensor products = matmul(all, all.transpose()).reshape({ids.size(0), all.size(1) * all.size(1)});
    return top(cat({vectors[0], index_select(products, 1, pairs)}, 1)).squeeze(1);
  }

  NamedTensors layers() const {
    NamedTensors all = bottom.parameters("bottom");
    std::ranges::copy(top.parameters("top"), std::back_inserter(all));
    return all;
  }

 private:
  static nn::Linear hidden(int64_t in, int64_t out) { return {in, out, {.activation = Activation::relu}}; }
};

}  // namespace tandem::examples
