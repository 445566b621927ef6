data { int N; int J; int M; vector[N] x; vector[N] y; array[N] int g; array[N] int k; matrix[N, J] X; array[M] real t; }
parameters { cholesky_factor_corr[2] L; vector<lower=0>[2] tau; matrix[2, J] z; }
transformed parameters {
  matrix[J, 2] effects;
  effects = (diag_pre_multiply(tau, L) * z)'; // block effects
}
model {
  vector[N] m;
  L ~ lkj_corr_cholesky(2); // block priors
  append_row(tau, to_vector(z)) ~ std_normal(); // block priors
  m = effects[g, 1] + effects[g, 2] .* x; // block mean
  k ~ poisson_log(m); // block k
}
