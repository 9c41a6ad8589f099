* The two species of dos Reis & Yang (2013), table 1, with 1,000 simulated sites.
* The true age is 1, and the true rate 0.5.

       seed = 1
    seqfile = ../data/two-species.phy
   treefile = ../data/two-species.tree
    usedata = 1
      clock = 1
      model = 0    * JC69
    BDparas = 1 1 0 C
rgene_gamma = 2 4
