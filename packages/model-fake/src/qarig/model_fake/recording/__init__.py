"""Records a real endpoint as rules that replay it offline."""
