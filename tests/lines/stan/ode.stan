functions {
  vector slope(real t, vector u, real rate) {
    return [rate * u[2], -u[1]]'; // in solver
  }
}
data { int N; int J; int M; vector[N] x; vector[N] y; array[N] int g; array[N] int k; matrix[N, J] X; array[M] real t; }
parameters { real<lower=0.5, upper=2> rate; real mu; }
model {
  array[M] vector[2] path;
  path = ode_rk45(slope, [1, 0]', -1, t, rate); // block solver
  y[1:M] ~ normal(path[:, 1], 10); // block y
  x ~ student_t(3, mu, rate); // block other
}
