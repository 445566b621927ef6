data { int N; int J; int M; vector[N] x; vector[N] y; array[N] int g; array[N] int k; matrix[N, J] X; array[M] real t; }
parameters { vector[J] a; real b; real<lower=0> sigma; real<lower=0> rho; }
model {
  vector[N] m;
  matrix[M, M] K;
  matrix[M, M] L;
  append_row(a, [b, sigma, rho]') ~ std_normal(); // block priors
  for (n in 1:N) // block mean
    m[n] = a[g[n]] + b * x[n]; // block mean
  y ~ normal(m, sigma); // block y
  K = add_diag(gp_exp_quad_cov(t, 1.0, rho), 0.1); // block kernel
  L = cholesky_decompose(K); // block root
  y[1:M] ~ multi_normal_cholesky(rep_vector(0, M), L); // block z
}
