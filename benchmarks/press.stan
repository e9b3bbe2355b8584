// The default model of press_bayes for two classes, with the states unordered.
data {
  int n, p, J, n_terms;
  matrix[n, p] x; // The first column is the intercept.
  vector[n] y;
  vector[n] weight;
  array[p - 1] int term;
  matrix[J - 1, J] basis;
}
transformed data {
  vector[n] sign = 2 * y - 1;
  vector[J] ones = rep_vector(1, J);
}
parameters {
  matrix[p, J - 1] z;
  vector<lower=0, upper=1>[J] risk;
  real<lower=0> scale;
  vector<lower=0>[n_terms] variance;
}
transformed parameters {
  matrix[p, J] coef = diag_pre_multiply(append_row(3, scale * sqrt(variance[term])), z) * basis;
}
model {
  matrix[n, J] odds = exp(x * coef);
  target += dot_product(weight, log(fma(sign, (odds * risk) ./ (odds * ones), 1 - y)));
  to_vector(z) ~ std_normal();
  scale ~ lognormal(log(0.5), 0.6);
  variance ~ inv_gamma(3.5, 3.5);
}
