* The three species of dos Reis & Yang (2013), table 2, with 1,000 simulated sites.
* The true ages are 1 and 0.5, and the true rate is 1.

       seed = 1
    seqfile = ../data/three-species.phy
   treefile = ../data/three-species.tree
    usedata = 1
      clock = 1
      model = 0    * JC69
    BDparas = 1 1 0 C
rgene_gamma = 1 1
