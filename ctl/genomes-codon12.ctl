* A simulated twin of the six primate genomes of dos Reis & Yang (2013): 8,708,584 first and second codon positions,
* stored as site patterns. The priors are those of its table 4; the bounds stand in for those of its figure 7.

        seed = 1
     seqfile = ../data/genomes-codon12.phy
    treefile = ../data/primates.tree
calibrations = ../data/primates.csv
    timeunit = 1 Myr

     usedata = 1
       clock = 1
       model = 4    * HKY85
       alpha = 0.5
       ncatG = 5

     BDparas = 1 1 0 C
 rgene_gamma = 2 8000
 kappa_gamma = 2 0.5
 alpha_gamma = 2 20
