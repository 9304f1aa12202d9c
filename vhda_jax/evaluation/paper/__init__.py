"""Tables 2 to 5 and Figure 2 of the VHDA paper."""
