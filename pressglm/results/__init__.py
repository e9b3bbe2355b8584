"""What a fit returns: thin objects that label what the layers below compute."""
