* The nine species of dos Reis & Yang (2013), table 3, with 1,000 simulated sites.
* The true ages, root first, are 1, 0.7, 0.2, 0.4, 0.1, 0.8, 0.3 and 0.1, and the true rate is 1.

       seed = 1
    seqfile = ../data/nine-species.phy
   treefile = ../data/nine-species.tree
    usedata = 1
      clock = 1
      model = 0    * JC69
    BDparas = 1 1 0 C
rgene_gamma = 1 1
