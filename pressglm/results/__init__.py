"""What a fit returns. Each method is a function of the `Fitted` model that its results hold."""
