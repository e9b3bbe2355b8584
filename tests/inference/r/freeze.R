# Writes the CSV files here: R's values for the studies of studies.py. Run it in this folder.
# Last run with R 4.2.2, survey 4.1.1, mice 3.15.0 and rms 6.5.0.
suppressMessages({library(survey); library(mice)})

noise <- function(k) ((1:360)^2 * sqrt(k)) %% 1
i <- 0:359
d <- data.frame(x = 4 * noise(2) - 2, t = 1 * (noise(3) < 0.4), w = 50 + 900 * noise(5))
d$y <- 1 * (noise(7) < plogis(d$x + 0.5 * d$t - 1))
d$layer <- i %/% 60
d$site <- (i %% 60) %/% (10 + 5 * (i %/% 120))
d$psu <- 10 * d$layer + d$site
d$gappy <- ifelse(i < 10 | i %% 7 == 0, NA, d$x)
tight <- glm.control(epsilon = 1e-14, maxit = 100)

line <- function(case, table) {
  data.frame(case, term = c("Intercept", "x", "t"), setNames(as.data.frame(table), c("estimate", "se", "p")))
}
surveyed <- function(case, formula = y ~ x + t, family = quasibinomial(), ...) {
  fit <- svyglm(formula, svydesign(weights = ~w, data = d, nest = TRUE, ...), family = family, control = tight)
  line(case, coef(summary(fit))[, c(1, 2, 4)])
}
fits <- lapply(c(11, 13, 17, 19), function(k) {
  glm(y ~ x + t, binomial, transform(d, x = ifelse(is.na(gappy), 4 * noise(k) - 2, gappy)), control = tight)
})
write.csv(row.names = FALSE, file = "frozen.csv", rbind(
  surveyed("weights", ids = ~1),
  surveyed("clusters", ids = ~psu),
  surveyed("strata", ids = ~1, strata = ~layer),
  surveyed("both", ids = ~site, strata = ~layer),
  surveyed("missing", y ~ gappy + t, ids = ~site, strata = ~layer),
  surveyed("gaussian", family = gaussian(), ids = ~site, strata = ~layer),
  line("pooled", summary(pool(as.mira(fits)))[c("estimate", "std.error", "p.value")])
))

first <- glm(y ~ x + t, binomial, d[1:180, ], control = tight)
checked <- rms::val.prob(predict(first, d[181:360, ], type = "response"), d$y[181:360], pl = FALSE)
write.csv(t(checked[c("C (ROC)", "Brier", "Intercept", "Slope")]), "val_prob.csv", row.names = FALSE)
