# Writes frozen.csv: for each of formulas.txt, R's rows, and two checksums of each design column.
# Run it in this folder, in an English UTF-8 locale. Last run with R 4.2.2 and rms 6.5.0.
suppressMessages({library(splines); library(rms)})
icuSetCollate(locale = "en_US")

i <- 1:120
noise <- function(k) (i^2 * sqrt(k)) %% 1
words <- c("zoo", "\u00e9chec", "Eel", "\u00c5sa", "bat")
whole <- data.frame(
  x = 1 + 4 * noise(2), z = 4 * noise(3) - 2, k = i %% 5, g = c("a", "b", "c")[i %% 3 + 1],
  word = words[i %% 5 + 1]
)
gappy <- transform(whole, z = ifelse(i %% 4 == 0, NA, z), g = ifelse(i %% 7 == 0, NA, g))

frozen <- function(terms, data) {
  x <- model.matrix(as.formula(paste("~", terms)), get(data))[, -1, drop = FALSE]
  row <- as.numeric(rownames(x))
  data.frame(terms, data, rows = nrow(x), first = colSums(x * sin(row)), second = colSums(x * sqrt(row)))
}
each <- lapply(readLines("formulas.txt"), function(t) rbind(frozen(t, "whole"), frozen(t, "gappy")))
write.csv(do.call(rbind, each), "frozen.csv", row.names = FALSE)
