#include "cublaslt.h"

#include <algorithm>
#include <bit>

#include "../allowed_in_capture.h"
#include "cublaslt_api.h"

// cuBLASLt is column-major, so it sees our `out` as its transpose, and computes bᵀ @ aᵀ: its A is our `b`.
namespace tandem::detail::cuda::gemm {
namespace {

constexpr size_t max_plans = 4096;

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, cublasStatus_t (*)(Handle)>;

template <class Setter, class Handle, class Attribute, class Value>
void set(Setter setter, const Owned<Handle*>& object, Attribute attribute, Value value) {
  check(setter(object.get(), attribute, &value, sizeof(value)), "setting an attribute");
}

/// In bytes, and at most 256, beyond which no algorithm cares.
uint32_t alignment_of(const void* data, int64_t batch_bytes = 0) {
  return 1U << std::countr_zero(reinterpret_cast<uintptr_t>(data) | batch_bytes | 256);
}

uint32_t alignment_of(const Problem& problem, const Factor& factor) {
  return alignment_of(factor.data, factor.batch_stride * problem.element_bytes());
}

uint32_t output_alignment(const Problem& problem) {
  const int64_t batch_stride = problem.batches > 1 ? problem.m * problem.n : 0;
  return alignment_of(problem.out.data, batch_stride * problem.output_bytes());
}

/// The bias comes in, and the row sums go out, through the same pointer.
const void* vector_of(const Output& out) {
  return out.row_sums ? out.row_sums : out.bias;
}

cublasLtEpilogue_t epilogue_of(const Output& out) {
  if (out.row_sums) return CUBLASLT_EPILOGUE_BGRADB;
  if (out.bias) return out.relu ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_BIAS;
  return out.relu ? CUBLASLT_EPILOGUE_RELU : CUBLASLT_EPILOGUE_DEFAULT;
}

bool can_express(const Problem& problem) {
  const Output& out = problem.out;
  const bool has_one_epilogue =
      !out.row_sums || (!out.bias && !out.relu && !out.is_bfloat16 && !problem.a.k_major);
  const int64_t largest = std::max(
      {problem.m, problem.n, problem.k, problem.batches, problem.a.line_stride, problem.b.line_stride});

  // The heuristic is not told the vector's alignment, and some of its choices need 16 bytes.
  return has_one_epilogue && !out.mask && alignment_of(vector_of(out)) >= 16 && problem.n > 0 &&
         problem.k > 0 && largest <= INT32_MAX;
}

}  // namespace

class CublasLt::Plan {
 public:
  Plan(const Context& context, cublasLtHandle_t handle, const Problem& problem)
      : handle_(handle),
        operation_(make_operation(problem)),
        a_(make_layout(problem.a_lines(), problem.element_bytes(), problem.batches, problem.a.batch_stride)),
        b_(make_layout(problem.b_lines(), problem.element_bytes(), problem.batches, problem.b.batch_stride)),
        out_(make_layout(problem.out_lines(), problem.output_bytes(), problem.batches,
                         problem.m * problem.n)) {
    set_vector(problem.out);

    int count = 0;
    const cublasStatus_t status =
        api_.heuristic(handle_, operation_.get(), b_.get(), a_.get(), out_.get(), out_.get(),
                       make_preference(context, problem).get(), 1, &choice_, &count);

    // An epilogue that the library lacks for these types is reported in either way.
    if (status == CUBLAS_STATUS_NOT_SUPPORTED || status == CUBLAS_STATUS_INVALID_VALUE) return;
    check(status, "choosing an algorithm");
    is_possible_ = count > 0 && choice_.state == CUBLAS_STATUS_SUCCESS;
  }

  bool is_possible() const { return is_possible_; }

  void run(const Context& context, const Problem& problem, bool accumulates) {
    const float one = 1;
    const float beta = accumulates ? 1 : 0;
    const Scratch<std::byte> workspace(context, choice_.workspaceSize);

    set_vector(problem.out);
    check(api_.multiply(handle_, operation_.get(), &one, problem.b.data, b_.get(), problem.a.data, a_.get(),
                        &beta, problem.out.data, out_.get(), problem.out.data, out_.get(), &choice_.algo,
                        workspace.data(), choice_.workspaceSize, context.stream()),
          "multiplying");
  }

 private:
  Owned<cublasLtMatmulDesc_t> make_operation(const Problem& problem) const {
    const bool is_tf32 = problem.arithmetic == Arithmetic::tf32;
    cublasLtMatmulDesc_t created = nullptr;
    check(api_.create_operation(&created, is_tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F,
                                CUDA_R_32F),
          "describing a product");
    Owned<cublasLtMatmulDesc_t> operation(created, api_.destroy_operation);

    set(api_.set_operation, operation, CUBLASLT_MATMUL_DESC_TRANSA,
        problem.b.k_major ? CUBLAS_OP_T : CUBLAS_OP_N);
    set(api_.set_operation, operation, CUBLASLT_MATMUL_DESC_TRANSB,
        problem.a.k_major ? CUBLAS_OP_N : CUBLAS_OP_T);
    set(api_.set_operation, operation, CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue_of(problem.out));
    return operation;
  }

  /// Our lines are its columns.
  Owned<cublasLtMatrixLayout_t> make_layout(const Lines& lines, int element_bytes, int64_t batches,
                                            int64_t batch_stride) const {
    cublasLtMatrixLayout_t created = nullptr;
    check(api_.create_layout(&created, element_bytes == 2 ? CUDA_R_16BF : CUDA_R_32F, lines.length,
                             lines.count, lines.stride),
          "describing a matrix");
    Owned<cublasLtMatrixLayout_t> layout(created, api_.destroy_layout);

    if (batches > 1) {
      set(api_.set_layout, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<int32_t>(batches));
      set(api_.set_layout, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, batch_stride);
    }
    return layout;
  }

  Owned<cublasLtMatmulPreference_t> make_preference(const Context& context, const Problem& problem) const {
    cublasLtMatmulPreference_t created = nullptr;
    check(api_.create_preference(&created), "creating preferences");
    Owned<cublasLtMatmulPreference_t> preference(created, api_.destroy_preference);
    const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
      set(api_.set_preference, preference, attribute, value);
    };

    prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
           uint64_t{context.compute_capability() >= 90 ? 32U : 4U} << 20);
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment_of(problem, problem.b));
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment_of(problem, problem.a));
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, output_alignment(problem));
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, output_alignment(problem));

    // The other schemes would round the parts of a split K to bfloat16.
    if (problem.out.is_bfloat16)
      prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
    return preference;
  }

  void set_vector(const Output& out) {
    if (vector_of(out))
      set(api_.set_operation, operation_, CUBLASLT_MATMUL_DESC_BIAS_POINTER, vector_of(out));
  }

  const CublasLtApi& api_ = *cublaslt_api();
  cublasLtHandle_t handle_;
  Owned<cublasLtMatmulDesc_t> operation_;
  Owned<cublasLtMatrixLayout_t> a_, b_, out_;
  cublasLtMatmulHeuristicResult_t choice_ = {};
  bool is_possible_ = false;
};

CublasLt::CublasLt(const Context& context) : context_(context) {}
CublasLt::~CublasLt() = default;

bool CublasLt::try_multiply(const Problem& problem, bool accumulates) {
  if (!can_express(problem) || !cublaslt_api()) return false;

  const std::lock_guard lock(mutex_);
  context_.select();
  if (!handle_) create_handle();
  if (plans_.size() > max_plans) plans_.clear();

  std::unique_ptr<Plan>& plan = plans_[key_of(problem)];
  if (!plan) plan = std::make_unique<Plan>(context_, handle_, problem);

  if (plan->is_possible()) plan->run(context_, problem, accumulates);
  return plan->is_possible();
}

CublasLt::Key CublasLt::key_of(const Problem& problem) {
  const Factor& a = problem.a;
  const Factor& b = problem.b;

  // clang-format off
  return {problem.m, problem.n, problem.k, problem.batches, static_cast<int64_t>(problem.arithmetic),
          a.k_major, a.line_stride, a.batch_stride, alignment_of(problem, a),
          b.k_major, b.line_stride, b.batch_stride, alignment_of(problem, b),
          problem.out.is_bfloat16, output_alignment(problem),
          epilogue_of(problem.out), alignment_of(vector_of(problem.out))};
  // clang-format on
}

/// The first product may come during a capture, which forbids the library's allocations unless it is relaxed.
void CublasLt::create_handle() {
  const AllowedInCapture allowed;
  check(cublaslt_api()->create(&handle_), "creating a handle");
}

}  // namespace tandem::detail::cuda::gemm
