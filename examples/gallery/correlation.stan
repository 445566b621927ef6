// A trend over calendar years, which are far from 0.
data {
  int N;
  vector[N] year, y;
}
parameters {
  real intercept, slope;
  real<lower=0> noise;
}
model {
  noise ~ std_normal();
  y ~ normal(intercept + slope * year, noise);
}
