data {
  int is_funnel;
}
parameters {
  real<lower=0> scale;
  vector[3] effects;
}
model {
  scale ~ std_normal();
  effects ~ normal(0, is_funnel ? scale : 1);
}
