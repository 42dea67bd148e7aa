"""What is wrong with labelled photos. Nothing here changes them."""
