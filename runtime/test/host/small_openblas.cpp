// A stand-in for an OpenBLAS that was built for two threads. Its calls are slow
// enough to overlap, and any beyond the second gives NaN.
#include <atomic>
#include <cmath>
#include <pthread.h>
#include <unistd.h>

namespace {

constexpr int kMostCallers = 2, kAsIs = 111;

std::atomic<int> callers{0};
[[maybe_unused]] const int forkHandler =
    pthread_atfork(nullptr, nullptr, [] { callers = 0; });

} // namespace

extern "C" {

const char *scipy_openblas_get_config() {
  return "OpenBLAS 0.3.0 NO_AFFINITY MAX_THREADS=2";
}

void scipy_openblas_set_num_threads(int) {}

// The tests give it only f64.
void scipy_cblas_sgemm() {}

// Row-major, with an alpha of 1 and a beta of 0.
void scipy_cblas_dgemm(int, int transposeA, int transposeB, int m, int n, int k,
                       double, const double *a, int lda, const double *b,
                       int ldb, double, double *c, int ldc) {
  const bool isCrowded = ++callers > kMostCallers;
  usleep(2000);
  for (int i = 0; i < m; ++i)
    for (int j = 0; j < n; ++j) {
      double sum = isCrowded ? NAN : 0;
      for (int l = 0; l < k; ++l)
        sum += a[transposeA == kAsIs ? i * lda + l : l * lda + i] *
               b[transposeB == kAsIs ? l * ldb + j : j * ldb + l];
      c[i * ldc + j] = sum;
    }
  --callers;
}
}
