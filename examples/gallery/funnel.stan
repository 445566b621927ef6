// Groups that hardly differ, with few observations each.
data {
  int N, J;
  array[N] int group;
  vector[N] y;
}
parameters {
  real mu_b;
  real<lower=0> sd_b, noise;
  vector[J] b;
}
model {
  mu_b ~ normal(0, 5);
  sd_b ~ std_normal();
  noise ~ std_normal();
  b ~ normal(mu_b, sd_b);
  profile("likelihood") {
    y ~ normal(b[group], noise);
  }
}
