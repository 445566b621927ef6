data { int N; int J; int M; vector[N] x; vector[N] y; array[N] int g; array[N] int k; matrix[N, J] X; array[M] real t; }
parameters { simplex[3] w; ordered[3] mu; }
model {
  mu ~ normal(0, 2); // block priors
  for (n in 1:N) { // block mixture
    vector[3] terms = log(w); // block mixture
    for (c in 1:3) // block mixture
      terms[c] += normal_lpdf(y[n] | mu[c], 1); // block mixture
    target += log_sum_exp(terms); // block mixture
  } // block mixture
  for (n in 1:N) // block other
    x[n] ~ student_t(3, mu[1], exp(mu[2])); // block other
}
